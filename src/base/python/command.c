/* Understands the command line of a Python interpreter. Monitor, offline or application thread. */
#include "base/python/command.h"

#include "base/proc.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

bool mg_python_is_command(const char *path)
{
    static const char *const names[] = { "python", "python3", "python3.[0-9]*",
                                         "platform-python*" };

    for (size_t i = 0; i < MG_LENGTH(names); i++)
        if (fnmatch(names[i], basename(path), 0) == 0)
            return true;
    return false;
}

struct words {
    const char *at, *end;
};

/* Null after the last. */
static const char *next_word(struct words *words)
{
    if (words->at < words->end)
        words->at += strlen(words->at) + 1;
    return words->at < words->end ? words->at : NULL;
}

/* mpi4py takes -m, -c and a script as the interpreter does. Its other flags are whole words. */
static const char *target_of_mpi4py(struct words *words)
{
    const char *word;

    while ((word = next_word(words)) && word[0] == '-') {
        const char *flag = word + strspn(word, "-");
        if (!*flag || strcmp(flag, "c") == 0)
            return NULL;
        if (strcmp(flag, "m") == 0)
            return next_word(words);
        if (strcmp(flag, "rc") == 0 || strcmp(flag, "p") == 0 || strcmp(flag, "profile") == 0)
            next_word(words);
    }
    return word;
}

static const char *target_of_module(struct words *words, const char *module)
{
    bool is_runner =
        module && (strcmp(module, "mpi4py") == 0 || strcmp(module, "mpi4py.run") == 0 ||
                   strcmp(module, "mpi4py.futures") == 0);

    return is_runner ? target_of_mpi4py(words) : module;
}

const char *mg_python_command_target(const char *arguments, size_t bytes)
{
    struct words words = { arguments, arguments + bytes };
    const char *word;

    while ((word = next_word(&words)) && word[0] == '-') {
        if (strcmp(word, "--") == 0)
            return next_word(&words);
        if (strcmp(word, "--check-hash-based-pycs") == 0)
            next_word(&words);

        /* Flags may share a word, as in -uOm, up to the first that takes a value. */
        const char *flag = word[1] == '-' ? NULL : strpbrk(word, "cmWX");
        if (!word[1] || (flag && *flag == 'c'))
            return NULL;
        const char *value = !flag ? NULL : flag[1] ? flag + 1 : next_word(&words);
        if (flag && *flag == 'm')
            return target_of_module(&words, value);
    }
    return word;
}

/* A script keeps the name that was typed, since the process may have changed its folder. */
void mg_python_name_program(int32_t pid, char *program, size_t program_bytes)
{
    char arguments[PATH_MAX];

    if (!mg_python_is_command(program))
        return;
    size_t bytes = mg_proc_read(arguments, sizeof arguments, "/proc/%d/cmdline", pid);
    const char *target = mg_python_command_target(arguments, bytes);
    if (target && *target)
        snprintf(program, program_bytes, "%.*s", (int)program_bytes - 1, target);
}
