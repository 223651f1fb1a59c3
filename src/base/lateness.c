#include "base/lateness.h"

#include "base/log.h"
#include "base/settings.h"

_Thread_local activity_t *current_activity;

static uint64_t patience_ns(void)
{
    uint64_t own = current_activity ? current_activity->patience_ns : 0;
    return own && own < settings()->late_after ? own : settings()->late_after;
}

bool lateness_is_due(wait_t *wait)
{
    if (wait->is_late || wait->waited_ns < patience_ns())
        return false;
    wait->is_late = true;
    return true;
}

void lateness_begin_text(text_t *text)
{
    const activity_t *activity = current_activity;
    if (activity) {
        text_add(text, "%s on ", activity->function);
        activity->name_place(activity->place, text);
    } else {
        text_add(text, "a function of shunt.h");
    }
    text_add(text, " has waited ");
    text_add_time(text, patience_ns());
    text_add(text, " for ");
}

void lateness_end_text(text_t *text)
{
    if (current_activity && current_activity->advice)
        text_add(text, "; %s", current_activity->advice);
}

void lateness_warn(const text_t *text)
{
    if (!current_activity || !current_activity->has_warned)
        log_at(LOG_WARN, "%s", text->chars);
    if (current_activity)
        current_activity->has_warned = true;
}

void lateness_watch(wait_t *wait, const char *awaited)
{
    if (!lateness_is_due(wait))
        return;
    text_t text = {0};
    lateness_begin_text(&text);
    text_add(&text, "%s", awaited);
    lateness_warn(&text);
}
