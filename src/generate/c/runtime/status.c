/* Builds the error that a failed call returns. */

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define KILN_TRY(step)            \
  do {                            \
    kiln_status failure = (step); \
    if (failure) return failure;  \
  } while (0)

static _Thread_local struct {
  struct kiln_error error;
  char text[1024];
} kiln_last;

static KILN_INLINE const char* kiln_text(const kiln_call* call, uint32_t offset) {
  return call->kernel->text + offset;
}

/* Adds to the message of this thread's error, and returns the error. */
static KILN_COLD __attribute__((format(printf, 1, 2))) kiln_status kiln_say(const char* format,
                                                                            ...) {
  size_t used = strlen(kiln_last.text);
  va_list values;
  va_start(values, format);
  vsnprintf(kiln_last.text + used, sizeof kiln_last.text - used, format, values);
  va_end(values);
  return &kiln_last.error;
}

/* Starts an error whose message so far names the function. */
static KILN_COLD void kiln_begin_error(const kiln_call* call, int32_t code) {
  kiln_last.error = (struct kiln_error){code, kiln_last.text};
  kiln_last.text[0] = '\0';
  if (call && call->function) {
    kiln_say(KILN_LIBRARY "_%s: ", kiln_text(call, call->function->name));
  } else {
    kiln_say(KILN_LIBRARY ": ");
  }
}

#define KILN_FAIL(call, code, ...) (kiln_begin_error(call, code), kiln_say(__VA_ARGS__))

static KILN_COLD kiln_status kiln_fail_memory(const kiln_call* call) {
  return KILN_FAIL(call, KILN_ERROR_MEMORY, "out of host memory");
}

static KILN_COLD kiln_status kiln_fail_arithmetic(const kiln_call* call, uint32_t term) {
  return KILN_FAIL(call, KILN_ERROR_ARGUMENT, "cannot compute %s: %s",
                   kiln_text(call, call->kernel->terms[term].text), call->fault);
}

static KILN_COLD kiln_status kiln_say_unmet(kiln_call* call, const kiln_condition* condition) {
  const char* needed = kiln_text(call, condition->text);
  const char* term = kiln_text(call, call->kernel->terms[condition->term].text);
  if (!condition->telling) return kiln_say("needs %s", needed);
  return kiln_say("needs %s, but %s is %" PRId64, needed, term, kiln_value(call, condition->term));
}

/* For a condition that is on the call itself, so that no other variant could do. */
static KILN_COLD kiln_status kiln_fail_unmet(kiln_call* call, const kiln_condition* condition) {
  if (call->fault) return kiln_fail_arithmetic(call, condition->term);
  KILN_FAIL(call, KILN_ERROR_ARGUMENT, "the call ");
  return kiln_say_unmet(call, condition);
}
