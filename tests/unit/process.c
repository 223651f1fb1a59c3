#include "base/system.h"

#include "base/text.h"
#include "unit.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static void death_shows_before_and_after_the_reaping(void)
{
    int ends[2];
    process_t child = {0};
    siginfo_t info;
    CU_ASSERT_FATAL(pipe(ends) == 0);
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_NAME, "a) Z 1 (b");
        child = process_self();
        if (write(ends[1], &child, sizeof child) > 0)
            pause();
        _exit(1);
    }
    CU_ASSERT_FATAL(pid > 0 && read(ends[0], &child, sizeof child) == sizeof child);
    CU_ASSERT(child.pid == pid && process_is_visible(child) && !process_is_dead(child));
    CU_ASSERT_FATAL(kill(pid, SIGKILL) == 0 && waitid(P_PID, pid, &info, WEXITED | WNOWAIT) == 0);
    CU_ASSERT(process_is_dead(child));
    CU_ASSERT(waitpid(pid, NULL, 0) == pid && process_is_dead(child));
    close(ends[0]);
    close(ends[1]);
}

static void a_reused_id_is_another_process(void)
{
    process_t earlier = process_self();
    earlier.start--;
    CU_ASSERT(!process_is_visible(earlier) && process_is_dead(earlier));
    CU_ASSERT(!process_is_visible((process_t){0}) && !process_is_dead((process_t){0}));
}

static void ranks_are_listed_in_runs(void)
{
    text_t several = {0}, one = {0};
    text_add_ranks(&several, (bool[]){1, 0, 1, 1, 1, 0, 1}, 7);
    text_add_ranks(&one, (bool[]){0, 1}, 2);
    CU_ASSERT_STRING_EQUAL(several.chars, "ranks 0, 2-4, 6");
    CU_ASSERT_STRING_EQUAL(one.chars, "rank 1");
}

CU_TestInfo process_tests[] = {
    TEST(death_shows_before_and_after_the_reaping),
    TEST(a_reused_id_is_another_process),
    TEST(ranks_are_listed_in_runs),
    CU_TEST_INFO_NULL,
};
