/* What both stand-in drivers share: the log, planted failures, and an image's own tables. */
#ifndef RECORDER_H
#define RECORDER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

enum { MAX_DEVICES = 8, MAX_PARAMS = 256 };

/* Splits a variable such as "9.0,8.6=Some GPU" into architectures and names. */
typedef struct {
  char arch[32], name[64];
} device_spec;
int read_devices(const char* variable, device_spec devices[MAX_DEVICES]);

bool recording(void);
/* Appends {"call": NAME, ...} to the log. `format` gives the other members. */
__attribute__((format(printf, 2, 3))) void record(const char* call, const char* format, ...);
/* Whether STAND_IN_FAIL names this function. */
bool planted(const char* call);
double now_in_ms(void);

typedef struct kernel {
  struct kernel* next;
  struct image* image;
  char* name;
  int param_count;
  uint32_t param_sizes[MAX_PARAMS];
  int static_shared;
  unsigned block[3], cluster[3]; /* compiled in, or zeros */
  bool blocks_are_clusters;
  int dynamic_limit[MAX_DEVICES]; /* 0 until it is raised */
  bool wide_clusters[MAX_DEVICES];
} kernel;

typedef struct variable {
  struct variable* next;
  char* name;
  void* memory;
} variable;

typedef struct image {
  enum { CUBIN, PTX, HSACO } kind;
  char* bytes;
  size_t size;
  int arch;   /* 90 for sm_90a; 0 for AMD */
  int minimum_driver;
  int device; /* of a HIP module */
  kernel* kernels;
  variable* variables;
} image;

/* Each gives null if there is no such thing. */
image* image_open(const void* bytes);
kernel* image_kernel(image* image, const char* name);
void* image_variable(image* image, const char* name, size_t* size);
bool image_mentions(const image* image, const char* text);
void image_close(image* image);

/* Reads as many parameters, of such sizes, as the image's own table lists. */
void record_launch(const kernel* kernel, int device, const unsigned grid[3],
                   const unsigned block[3], unsigned shared, const void* stream, void** params,
                   const char* more);
/* Free the result. */
char* to_hex(const void* bytes, size_t size);
void* device_memory(size_t size);

#pragma GCC visibility pop

#endif
