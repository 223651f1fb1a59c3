/* Writes a temporary file and renames it, so that a failure never damages the user's file. */
#include "base/text.h"
#include "cli/command.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    text_t target;    /* Symbolic links are resolved, so that the rename keeps them. */
    text_t temporary; /* This is empty for a device or a pipe, which is written directly. */
    FILE *file;
} output_t;

bool output_is_standard(const char *path)
{
    return strcmp(path, "-") == 0;
}

/* This function and the next return 0 or an errno value. */
static int begin(output_t *output, const char *path, bool may_replace)
{
    struct stat old, link;
    char resolved[PATH_MAX];
    bool exists = stat(path, &old) == 0;
    *output = (output_t){0};
    if (exists && !S_ISREG(old.st_mode)) {
        output->file = fopen(path, "we");
        return output->file ? 0 : errno;
    }
    if (lstat(path, &link) == 0 && !may_replace) /* lstat() also sees a dangling link. */
        return EEXIST;
    if (!*path || (exists && (access(path, W_OK) != 0 || !realpath(path, resolved))))
        return *path ? errno : ENOENT;
    text_add(&output->target, "%s", exists ? resolved : path);
    text_add(&output->temporary, "%s.%ld.new", output->target.chars, (long)getpid());
    output->file = fopen(output->temporary.chars, "wxe");
    if (!output->file)
        return errno;
    return !exists || fchmod(fileno(output->file), old.st_mode & ACCESSPERMS) == 0 ? 0 : errno;
}

static int commit(output_t *output)
{
    if (fflush(output->file) != 0 || ferror(output->file))
        return errno ? errno : EIO;
    if (output->temporary.length == 0)
        return 0;
    if (fsync(fileno(output->file)) != 0 ||
        rename(output->temporary.chars, output->target.chars) != 0)
        return errno;
    output->temporary.length = 0;
    return 0;
}

static bool end(output_t *output, const char *path, int error)
{
    if (output->file && fclose(output->file) != 0 && !error)
        error = errno;
    if (output->file && output->temporary.length > 0 && unlink(output->temporary.chars) != 0)
        complain("cannot remove %s: %s", output->temporary.chars, strerror(errno));
    if (error)
        complain("cannot write %s: %s%s", path, strerror(error),
                 error == EEXIST ? "; --force replaces it" : "");
    return !error;
}

/* A pipe is not opened, since its reader would see the close as the end of the data. */
bool output_is_possible(const char *path, bool may_replace)
{
    struct stat old;
    output_t output;
    return output_is_standard(path) || (stat(path, &old) == 0 && S_ISFIFO(old.st_mode)) ||
           end(&output, path, begin(&output, path, may_replace));
}

bool output_save(const char *path, bool may_replace, writer_t *write, const void *subject)
{
    if (output_is_standard(path)) {
        write(stdout, subject);
        return true;
    }
    output_t output;
    int error = begin(&output, path, may_replace);
    if (!error) {
        write(output.file, subject);
        error = commit(&output);
    }
    if (end(&output, path, error))
        return true;
    complain("what it would have held follows on standard output");
    write(stdout, subject);
    return false;
}
