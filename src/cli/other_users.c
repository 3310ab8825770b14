/* Lets root look at other users' jobs and reports. Offline. */
#include "cli/other_users.h"

#include "base/folder.h"
#include "base/message.h"
#include "record/segment.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { NO_GROUP = 65534 };

struct users {
    MG_LIST(uid_t) all;
};

static void add_owner(struct mg_arena *arena, struct users *users, int folder_fd, const char *name)
{
    struct stat status;

    if (fstatat(folder_fd, name, &status, AT_SYMLINK_NOFOLLOW) != 0 || status.st_uid == 0)
        return;
    MG_EACH (user, users->all)
        if (*user == status.st_uid)
            return;
    *MG_PUSH(arena, users->all) = status.st_uid;
}

static void add_owners_in(struct mg_arena *arena, struct users *users, const char *directory)
{
    MG_FOLDER folder = opendir(directory);

    MG_EACH_ENTRY (entry, folder)
        if (strncmp(entry->d_name, MG_FOLDER_PREFIX, strlen(MG_FOLDER_PREFIX)) == 0)
            add_owner(arena, users, dirfd(folder), entry->d_name);
}

/* `kept` is the real and the saved id: 0 to be able to return, and else `user`. */
static bool act_as(uid_t user, uid_t kept)
{
    const struct passwd *account = getpwuid(user);
    gid_t group = account ? account->pw_gid : NO_GROUP;

    return (account ? initgroups(account->pw_name, group) : setgroups(0, NULL)) == 0 &&
           setresgid(group, group, group) == 0 && setresuid(kept, user, kept) == 0;
}

/* A list is read from one small file of fixed layout for each job, so root is only set aside. */
void mg_other_users_list_jobs(struct mg_arena *arena, const char *directory,
                              struct mg_job_entries *entries)
{
    struct users users = { 0 };

    mg_jobs_list(arena, directory, entries);
    if (geteuid() != 0)
        return;
    add_owners_in(arena, &users, directory ? directory : MG_SEGMENT_ROOT);
    if (directory) {
        add_owners_in(arena, &users, MG_SEGMENT_ROOT);
        add_owner(arena, &users, AT_FDCWD, directory);
    }
    MG_EACH (user, users.all) {
        struct mg_job_entries theirs = { 0 };

        if (act_as(*user, 0))
            mg_jobs_list(arena, directory, &theirs);
        if (seteuid(0) != 0 || !act_as(0, 0))
            abort();
        MG_EACH (entry, theirs.all)
            *MG_PUSH(arena, entries->all) = *entry;
    }
}

bool mg_other_users_become(uid_t user)
{
    if (geteuid() != 0 || user == 0 || act_as(user, user))
        return true;
    mg_message("cannot act as user %u, who owns the job: %s", user, strerror(errno));
    return false;
}

uid_t mg_other_users_owner_of(struct mg_arena *arena, const char *operand)
{
    struct mg_job_entries jobs = { 0 };
    struct stat status;

    if (stat(operand, &status) == 0)
        return status.st_uid;
    mg_other_users_list_jobs(arena, NULL, &jobs);
    MG_EACH (entry, jobs.all)
        if (strcmp(entry->id, operand) == 0 || strcmp(entry->folder, operand) == 0)
            return entry->user;
    return geteuid();
}
