/* Makes a launcher hand the library and its settings to every host. Runs before main, in every
   process that has the library preloaded.

   Hydra and srun forward the whole environment. Open MPI forwards only what it is told to: version
   5 takes patterns through PMIx, beside whatever the user asks for. Version 4 has two lists that it
   refuses to mix, mca_base_env_list and the one behind -x, so the variables join whichever is in
   use, and that takes a look at the command line, the environment and the parameter files. */
#include "preload/launcher_env.h"

#include "base/compiler.h"
#include "preload/launcher_exit.h"
#include "rank/loader/dynamic.h"
#include "rank/origin.h"
#include "record/identity.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LIBRARY_NAME "libmpiguard.so"
#define ENV_LIST "mca_base_env_list"
#define EXPORT_LIST "mca_base_env_list_internal" /* where -x lines of parameter files end up */

/* libc's blocks come from the process's first allocator. A plain free here would be the guard's
   own, which passes blocks to the allocator after it. */
static void release(void *block)
{
    ((__typeof__(free) *)mg_dynamic_first_symbol("free"))(block);
}

/* Frees the old text. With no memory left it stays as it was. */
MG_PRINTF(2, 3) static void rewrite(char **text, const char *format, ...)
{
    char *fresh;
    va_list values;
    va_start(values, format);
    if (vasprintf(&fresh, format, values) >= 0) {
        release(*text);
        *text = fresh;
    }
    va_end(values);
}

static void append(char **list, char separator, const char *item, size_t item_length)
{
    if (*list && **list)
        rewrite(list, "%s%c%.*s", *list, separator, (int)item_length, item);
    else
        rewrite(list, "%.*s", (int)item_length, item);
}

static void set_and_free(const char *name, char *value)
{
    if (value)
        setenv(name, value, 1);
    release(value);
}

static bool starts_with(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

static const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* Other hosts have neither this library path nor, always, this working directory. */
static void make_paths_absolute(const char *library)
{
    char *preload = NULL;
    for (const char *item = getenv("LD_PRELOAD"); item && *(item += strspn(item, ": "));) {
        size_t length = strcspn(item, ": ");
        if (*item != '/' && memmem(item, length, LIBRARY_NAME, strlen(LIBRARY_NAME)))
            append(&preload, ':', library, strlen(library));
        else
            append(&preload, ':', item, length);
        item += length;
    }
    set_and_free("LD_PRELOAD", preload);

    const char *directory = getenv("MPIGUARD_DIR");
    if (directory && *directory && !strchr("/ \t\"'", *directory)) {
        char *absolute = NULL;
        rewrite(&absolute, "%s/%s", mg_rank_start_directory(), directory);
        set_and_free("MPIGUARD_DIR", absolute);
    }
}

/* `-x LD_PRELOAD=other.so` would replace the guard in the ranks. */
static void join_exported_preload(int argc, char **argv, const char *library)
{
    for (int i = 2; i < argc; i++) {
        if (strcmp(argv[i - 1], "-x") != 0 || !starts_with(argv[i], "LD_PRELOAD=") ||
            strstr(argv[i], LIBRARY_NAME) || !argv[i][strlen("LD_PRELOAD=")])
            continue;
        char *word = NULL;
        rewrite(&word, "%s:%s", argv[i], library);
        if (word)
            argv[i] = word;
    }
}

static void forward_by_pmix(void)
{
    static const char *const names[] = { "PMIX_MCA_pmdl_ompi_include_envars",
                                         "PMIX_MCA_pmdl_ompi5_include_envars" };
    for (size_t i = 0; i < MG_LENGTH(names); i++) {
        const char *before = getenv(names[i]);
        char *patterns = NULL;
        rewrite(&patterns, "%s,LD_PRELOAD,MPIGUARD_*", before ? before : "OMPI_*,OPAL_*");
        if (!before || !strstr(before, "MPIGUARD_*"))
            setenv(names[i], patterns ? patterns : "OMPI_*,OPAL_*", 1);
        release(patterns);
    }
}

/* What Open MPI 4's parameter files say. The first file to set a value decides. */
struct parameters {
    char *env_list, *delimiter, *exports;
};

static void read_parameter(struct parameters *parameters, const char *name, char **words)
{
    char **value = !strcmp(name, ENV_LIST)                ? &parameters->env_list
                   : !strcmp(name, ENV_LIST "_delimiter") ? &parameters->delimiter
                                                          : NULL;
    if (!value || *value)
        return;
    *words += strspn(*words, " \t=");
    const char *text = strtok_r(NULL, "\"\n", words);
    if (text)
        rewrite(value, "%s", text);
}

static void read_parameter_file(struct parameters *parameters, const char *path)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    char *line = NULL, *words;
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
        line[strcspn(line, "#")] = '\0';
        for (const char *word = strtok_r(line, " \t\n=", &words); word;
             word = strtok_r(NULL, " \t\n=", &words)) {
            if (strcmp(word, "-x") != 0 && strcmp(word, "--x") != 0)
                read_parameter(parameters, word, &words);
            else if ((word = strtok_r(NULL, " \t\n", &words)))
                append(&parameters->exports, ';', word, strlen(word));
            else
                break;
        }
    }
    release(line);
    fclose(file);
}

/* `paths` is a list, whose items get `suffix`. */
static void read_parameter_files(struct parameters *parameters, const char *paths,
                                 const char *suffix)
{
    while (paths && *(paths += strspn(paths, ",:"))) {
        char path[PATH_MAX];
        int length = (int)strcspn(paths, ",:");
        snprintf(path, sizeof path, "%.*s%s", length, paths, suffix);
        read_parameter_file(parameters, path);
        paths += length;
    }
}

/* The place in `argv` of the value that follows `word`, or null. */
static char **value_after(int argc, char **argv, const char *word)
{
    for (int i = 1; i + 1 < argc; i++)
        if (!strcmp(argv[i] + strspn(argv[i], "-"), word))
            return &argv[i + 1];
    return NULL;
}

/* An MCA parameter from the command line or the environment, or null. */
static const char *given_parameter(int argc, char **argv, const char *name)
{
    char variable[64], **word = value_after(argc, argv, name);
    snprintf(variable, sizeof variable, "OMPI_MCA_%s", name);
    return word ? *word : getenv(variable);
}

static void read_parameters(struct parameters *parameters, int argc, char **argv,
                            const char *program)
{
    static const char *const flags[] = { "tune", "am" };
    for (size_t i = 0; i < MG_LENGTH(flags); i++) {
        char **paths = value_after(argc, argv, flags[i]);
        read_parameter_files(parameters, paths ? *paths : NULL, "");
    }
    read_parameter_files(parameters, given_parameter(argc, argv, "mca_base_envar_file_prefix"), "");
    const char *chosen = given_parameter(argc, argv, "mca_base_param_files");
    if (chosen) {
        read_parameter_files(parameters, chosen, "");
        return;
    }
    read_parameter_files(parameters, getenv("HOME"), "/.openmpi/mca-params.conf");

    char *folders = NULL;
    if (getenv("OPAL_SYSCONFDIR"))
        rewrite(&folders, "%s", getenv("OPAL_SYSCONFDIR"));
    else if (starts_with(program, "/usr/bin/"))
        rewrite(&folders, "/etc/openmpi:/etc");
    else
        rewrite(&folders, "%.*s../etc:%.*s../etc/openmpi", (int)(base_name(program) - program),
                program, (int)(base_name(program) - program), program);
    read_parameter_files(parameters, folders, "/openmpi-mca-params.conf");
    release(folders);
}

/* The guard's variables go first, so that the user's own assignments override them. */
static char *with_own_variables(const char *list, char separator)
{
    char *names = NULL;
    for (char **entry = environ; *entry; entry++)
        if (starts_with(*entry, "MPIGUARD_") || starts_with(*entry, "LD_PRELOAD="))
            append(&names, separator, *entry, strcspn(*entry, "="));
    if (list && *list)
        append(&names, separator, list, strlen(list));
    return names;
}

static void forward_by_list(int argc, char **argv, const char *program)
{
    struct parameters files = { 0 };
    read_parameters(&files, argc, argv, program);
    const char *list = given_parameter(argc, argv, ENV_LIST);
    const char *delimiter = given_parameter(argc, argv, ENV_LIST "_delimiter");
    list = list ? list : files.env_list;
    delimiter = delimiter ? delimiter : files.delimiter;

    if (list) {
        char *longer = with_own_variables(list, delimiter && *delimiter ? *delimiter : ';');
        char **word = value_after(argc, argv, ENV_LIST);
        if (word && longer)
            *word = longer;
        else
            set_and_free("OMPI_MCA_" ENV_LIST, longer);
    } else {
        const char *exports = getenv("OMPI_MCA_" EXPORT_LIST);
        set_and_free("OMPI_MCA_" EXPORT_LIST,
                     with_own_variables(exports ? exports : files.exports, ';'));
    }
    release(files.env_list);
    release(files.delimiter);
    release(files.exports);
}

static bool is_launcher(const char *name)
{
    static const char *const prefixes[] = { "mpirun", "mpiexec",  "orterun", "prterun",
                                            "oshrun", "shmemrun", "srun",    "prun" };
    for (size_t i = 0; i < MG_LENGTH(prefixes); i++)
        if (starts_with(name, prefixes[i]))
            return true;
    return false;
}

static void arrange(int argc, char **argv)
{
    char library[PATH_MAX], program[PATH_MAX] = "";
    if (!getenv("LD_PRELOAD") || !mg_rank_library_path(library, sizeof library) ||
        readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        return;
    if (!strpbrk(library, ": "))
        make_paths_absolute(library);

    const char *name = base_name(program);
    if (!strcmp(name, "srun"))
        return;
    char *token = NULL;
    rewrite(&token, "%llx", (unsigned long long)mg_identity_token());
    set_and_free(MG_LAUNCH_VARIABLE, token);

    if (starts_with(name, "orterun")) {
        join_exported_preload(argc, argv, library);
        forward_by_list(argc, argv, program);
        mg_launcher_exit_follow();
    } else if (starts_with(name, "prte") || starts_with(name, "prun")) {
        join_exported_preload(argc, argv, library);
        forward_by_pmix();
        mg_launcher_exit_follow();
    }
}

void mg_launcher_env_arrange(int argc, char **argv)
{
    if (argc < 1 || !argv || !argv[0] || !is_launcher(base_name(argv[0])))
        return;
    int saved_errno = errno;
    arrange(argc, argv);
    errno = saved_errno;
}
