#include "base/log.h"
#include "unit.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* Returns what the first write holds, since this kind of socket keeps the writes apart. */
static const char *first_write_of_error(int rank, const char *text)
{
    static char written[2048];
    int ends[2] = {-1, -1}, saved = dup(STDERR_FILENO);
    CU_ASSERT_FATAL(saved >= 0 && socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0);
    CU_ASSERT_FATAL(dup2(ends[0], STDERR_FILENO) >= 0);
    log_set_level(LOG_ERROR);
    log_set_rank(rank);
    log_at(LOG_ERROR, "%s", text);
    log_set_rank(-1);
    log_set_level(LOG_NONE);
    CU_ASSERT_FATAL(dup2(saved, STDERR_FILENO) >= 0);
    ssize_t length = recv(ends[1], written, sizeof written - 1, MSG_DONTWAIT);
    CU_ASSERT_FATAL(length > 0);
    written[length] = '\0';
    CU_ASSERT(close(saved) == 0 && close(ends[0]) == 0 && close(ends[1]) == 0);
    return written;
}

static void a_long_line_is_one_write(void)
{
    char text[1000] = "", line[1100];
    memset(text, '%', sizeof text - 1);
    snprintf(line, sizeof line, "shunt[2147483647]: error: %s\n", text);
    CU_ASSERT_STRING_EQUAL(first_write_of_error(INT32_MAX, text), line);
    snprintf(line, sizeof line, "shunt: error: %s\n", text);
    CU_ASSERT_STRING_EQUAL(first_write_of_error(-1, text), line);
}

CU_TestInfo log_tests[] = {TEST(a_long_line_is_one_write), CU_TEST_INFO_NULL};
