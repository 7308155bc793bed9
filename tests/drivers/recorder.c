#define _GNU_SOURCE
#include "recorder.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static int log_file = -1;
static const char* failing;

__attribute__((constructor)) static void read_environment(void) {
  const char* path = getenv("STAND_IN_LOG");
  if (path) log_file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  failing = getenv("STAND_IN_FAIL");
}

int read_devices(const char* variable, device_spec devices[MAX_DEVICES]) {
  int count = 0;
  for (const char* list = getenv(variable); list && *list && count < MAX_DEVICES; count++) {
    strcpy(devices[count].name, "Stand-in GPU");
    sscanf(list, "%31[^=,]=%63[^,]", devices[count].arch, devices[count].name);
    list += strcspn(list, ",");
    list += *list == ',';
  }
  return count;
}

bool recording(void) {
  return log_file >= 0;
}

void record(const char* call, const char* format, ...) {
  if (!recording()) return;
  char* members;
  va_list values;
  va_start(values, format);
  if (vasprintf(&members, format, values) < 0) abort();
  va_end(values);
  /* One write, so that the lines of threads and processes stay whole. */
  char* line;
  int size = asprintf(&line, "{\"call\": \"%s\", %s}\n", call, members);
  if (size < 0 || write(log_file, line, (size_t)size) != size) abort();
  free(line);
  free(members);
}

bool planted(const char* call) {
  return failing && !strcmp(failing, call);
}

double now_in_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

char* to_hex(const void* bytes, size_t size) {
  char* text = calloc(2 * size + 1, 1);
  for (size_t i = 0; i < size; i++) sprintf(text + 2 * i, "%02x", ((const uint8_t*)bytes)[i]);
  return text;
}

void* device_memory(size_t size) {
  void* memory;
  return posix_memalign(&memory, 256, size) ? NULL : memory;
}

void record_launch(const kernel* kernel, int device, const unsigned grid[3],
                   const unsigned block[3], unsigned shared, const void* stream, void** params,
                   const char* more) {
  char* list;
  size_t size;
  FILE* out = open_memstream(&list, &size);
  for (int i = 0; i < kernel->param_count; i++) {
    /* Copied first, so that a sanitizer sees the read. */
    size_t length = kernel->param_sizes[i];
    void* copy = memcpy(malloc(length), params[i], length);
    char* hex = to_hex(copy, length);
    fprintf(out, "%s\"%s\"", i ? ", " : "", hex);
    free(hex);
    free(copy);
  }
  fclose(out);
  record("launch",
         "\"kernel\": \"%s\", \"arch\": %d, \"device\": %d, \"grid\": [%u, %u, %u], "
         "\"block\": [%u, %u, %u], \"shared\": %u, \"stream\": %zu, \"params\": [%s]%s",
         kernel->name, kernel->image->arch, device, grid[0], grid[1], grid[2], block[0], block[1],
         block[2], shared, (size_t)stream, list, more);
  free(list);
}
