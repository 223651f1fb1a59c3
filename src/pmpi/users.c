#include "pmpi/users.h"

#include "pmpi/communicator.h"
#include "pmpi/progress.h"
#include "team/control_block.h"

#include <pthread.h>

/* Held throughout the shutdown, so that another thread's new session waits for its end. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int count;
static bool is_shut_down;

void users_add(void)
{
    pthread_mutex_lock(&lock);
    if (is_shut_down)
        communicator_start_afresh();
    is_shut_down = false;
    count++;
    pthread_mutex_unlock(&lock);
}

void users_cancel(void)
{
    pthread_mutex_lock(&lock);
    count--;
    pthread_mutex_unlock(&lock);
}

bool users_remove(void)
{
    pthread_mutex_lock(&lock);
    if (--count > 0) {
        pthread_mutex_unlock(&lock);
        return false;
    }
    communicator_close_all();
    progress_stop();
    return true;
}

void users_shut_down(void)
{
    dispatch_shut_down();
    control_blocks_close_all();
    is_shut_down = true;
    pthread_mutex_unlock(&lock);
}
