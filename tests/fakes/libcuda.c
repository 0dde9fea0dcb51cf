/* A stand-in for NVIDIA's driver. It has one GPU, and records each call with the caller's pid. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { SUCCESS = 0, NOT_INITIALIZED = 3, NOT_SUPPORTED = 801 };
static int initialised;

static void record(const char *name) {
  FILE *file = fopen(CALLS, "a");
  fprintf(file, "%d %s\n", getpid(), name);
  fclose(file);
}

int cuInit(unsigned flags) {
  record("cuInit");
  initialised = 1;
  return SUCCESS;
}

int cuDeviceGetCount(int *count) {
  record("cuDeviceGetCount");
  *count = initialised;
  return initialised ? SUCCESS : NOT_INITIALIZED;
}

int cuDriverGetVersion(int *version) {
  record("cuDriverGetVersion");
  *version = 99000;
  return SUCCESS;
}

static int anything_else(void) { return NOT_SUPPORTED; }

/* CUDA's runtime asks for every function through this one. */
int cuGetProcAddress_v2(const char *name, void **found, int version, long flags) {
  *found = !strcmp(name, "cuInit")               ? (void *)cuInit
           : !strcmp(name, "cuDeviceGetCount")   ? (void *)cuDeviceGetCount
           : !strcmp(name, "cuDriverGetVersion") ? (void *)cuDriverGetVersion
           : !strcmp(name, "cuGetProcAddress")   ? (void *)cuGetProcAddress_v2
                                                 : (void *)anything_else;
  return SUCCESS;
}
