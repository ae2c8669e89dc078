/* How many threads the environment allows. */
#define _GNU_SOURCE
#include <math.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/status.h"
#include "cpu/host.h"

enum { LINE = 1024 };

/* The file's first two numbers; 0 for each that is missing, or a word such as "max". */
static void read_numbers(const char *folder, const char *name, double numbers[2]) {
    char text[2 * LINE];
    (void)snprintf(text, sizeof text, "%s/%s", folder, name);
    FILE *file = fopen(text, "re");
    if (file == NULL || fgets(text, sizeof text, file) == NULL) {
        text[0] = '\0';
    }
    char *rest = text;
    numbers[0] = strtod(rest, &rest);
    numbers[1] = strtod(rest, NULL);
    if (file != NULL) {
        (void)fclose(file);
    }
}

/* The least CPU quota of a control group and its ancestors, in either version of the files. */
static double group_quota(const char *root, const char *group) {
    char folder[LINE + 32];
    (void)snprintf(folder, sizeof folder, "%s%s/", root, group);
    double cpus = INFINITY;
    while (strlen(folder) > strlen(root)) {
        *strrchr(folder, '/') = '\0';
        double quota[2];
        double period[2];
        read_numbers(folder, "cpu.max", quota);
        if (quota[1] <= 0) {
            read_numbers(folder, "cpu.cfs_quota_us", quota);
            read_numbers(folder, "cpu.cfs_period_us", period);
            quota[1] = period[0];
        }
        if (quota[0] > 0 && quota[1] > 0) {
            cpus = fmin(cpus, ceil(quota[0] / quota[1]));
        }
    }
    return cpus;
}

static double cpu_quota(void) {
    double cpus = INFINITY;
    FILE *groups = fopen("/proc/self/cgroup", "re");
    if (groups == NULL) {
        return cpus;
    }
    char line[LINE];
    while (fgets(line, sizeof line, groups) != NULL) {
        line[strcspn(line, "\n")] = '\0';
        const char *group = strstr(line, ":/");
        if (group != NULL && strncmp(line, "0::", 3) == 0) {
            cpus = fmin(cpus, group_quota("/sys/fs/cgroup", group + 1));
        } else if (group != NULL && (strstr(line, ":cpu,") || strstr(line, "cpu:"))) {
            cpus = fmin(cpus, group_quota("/sys/fs/cgroup/cpu", group + 1));
        }
    }
    (void)fclose(groups);
    return cpus;
}

static double usable_cpus(void) {
#if defined(__linux__)
    cpu_set_t mask;
    if (sched_getaffinity(0, sizeof mask, &mask) == 0) {
        return CPU_COUNT(&mask);
    }
#endif
    return (double)sysconf(_SC_NPROCESSORS_ONLN);
}

/* -1 if ROIKIT_NUM_THREADS is wrong. */
static int detect(void) {
    const char *given = getenv("ROIKIT_NUM_THREADS");
    if (given == NULL || *given == '\0') {
        return (int)fmax(fmin(fmin(usable_cpus(), cpu_quota()), ROIKIT_MAX_THREADS), 1);
    }
    char *rest = NULL;
    long threads = strtol(given, &rest, 10);
    return *rest == '\0' && threads >= 1 && threads <= ROIKIT_MAX_THREADS ? (int)threads : -1;
}

bool rk_default_threads(int *threads, roikit_status *status) {
    static atomic_int detected;
    if (atomic_load(&detected) == 0) {
        atomic_store(&detected, detect());
    }
    *threads = atomic_load(&detected);
    return *threads > 0 ||
           rk_fail(status, ROIKIT_BAD_VALUE,
                   "ROIKIT_NUM_THREADS: must be a whole number from 1 to %d", ROIKIT_MAX_THREADS);
}
