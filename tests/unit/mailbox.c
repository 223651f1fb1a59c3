#include "team/descriptors.h"

#include "unit.h"

#include <fcntl.h>
#include <unistd.h>

static void only_letters_with_the_secret_arrive(void)
{
    mailbox_t mailbox;
    int ends[2], sender = -1, fd = -1;
    char byte = 0;
    CU_ASSERT_FATAL(pipe(ends) == 0 && mailbox_open(&mailbox) == SHUNT_OK);
    mailbox_address_t guessed = mailbox.address;
    guessed.secret[1]++;
    CU_ASSERT(mailbox_send(&guessed, 4, ends[0]) == SHUNT_OK);
    CU_ASSERT(mailbox_send(&mailbox.address, 5, ends[1]) == SHUNT_OK);

    CU_ASSERT(mailbox_collect(&mailbox, &sender, &fd) == SHUNT_OK && sender == 5);
    CU_ASSERT(fcntl(fd, F_GETFD) == FD_CLOEXEC);
    CU_ASSERT(write(fd, "x", 1) == 1 && read(ends[0], &byte, 1) == 1 && byte == 'x');
    close(fd);
    CU_ASSERT(mailbox_collect(&mailbox, &sender, &fd) == SHUNT_ERROR_SYSTEM);
    mailbox_close(&mailbox);
    CU_ASSERT(mailbox_send(&mailbox.address, 5, ends[1]) == SHUNT_ERROR_SYSTEM);
    close(ends[0]);
    close(ends[1]);
}

static void another_user_is_refused(void)
{
    mailbox_t ours, theirs;
    int sender, fd;
    CU_ASSERT_FATAL(mailbox_open(&ours) == SHUNT_OK && seteuid(NOBODY) == 0);
    CU_ASSERT(mailbox_open(&theirs) == SHUNT_OK);
    CU_ASSERT(mailbox_send(&ours.address, 1, STDIN_FILENO) == SHUNT_ERROR_SYSTEM);
    CU_ASSERT_FATAL(seteuid(0) == 0);
    CU_ASSERT(mailbox_send(&theirs.address, 1, STDIN_FILENO) == SHUNT_ERROR_SYSTEM);

    /* Nor is a letter with the right secret taken from one. */
    CU_ASSERT(mailbox_send(&ours.address, 1, STDIN_FILENO) == SHUNT_OK);
    CU_ASSERT_FATAL(seteuid(NOBODY) == 0);
    CU_ASSERT(mailbox_collect(&ours, &sender, &fd) == SHUNT_ERROR_SYSTEM);
    CU_ASSERT_FATAL(seteuid(0) == 0);
    mailbox_close(&ours);
    mailbox_close(&theirs);
}

CU_TestInfo other_user_tests[] = {
    TEST(another_user_is_refused),
    CU_TEST_INFO_NULL,
};

CU_TestInfo mailbox_tests[] = {
    TEST(only_letters_with_the_secret_arrive),
    CU_TEST_INFO_NULL,
};
