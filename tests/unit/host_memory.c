#include "driver/pointer.h"

#include "unit.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static bool is_host(const void *address)
{
    return is_surely_host_memory((uintptr_t)address);
}

static void *look_from_thread(void *others_stack)
{
    int own = 0;
    return is_host(&own) && !is_host(others_stack) ? others_stack : NULL;
}

static void stack_data_and_break_are_known(void)
{
    static int in_data;
    int on_stack = 0;
    void *below_break = sbrk(4096),
         *result = NULL; /* A sanitizer's malloc does not use the break. */
    CU_ASSERT(is_host(&in_data) && is_host(&on_stack) && is_host(below_break));
    pthread_t thread;
    CU_ASSERT_FATAL(pthread_create(&thread, NULL, look_from_thread, &on_stack) == 0);
    CU_ASSERT(pthread_join(thread, &result) == 0 && result == &on_stack);
}

/* The driver reserves its addresses in this way. */
static void mappings_are_not(void)
{
    void *reserved = mmap(NULL, 1 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CU_ASSERT(reserved != MAP_FAILED && !is_host(reserved) && !is_host(NULL));
    munmap(reserved, 1 << 20);
}

CU_TestInfo host_memory_tests[] = {
    TEST(stack_data_and_break_are_known),
    TEST(mappings_are_not),
    CU_TEST_INFO_NULL,
};
