#include <counting.h>
#include <stdio.h>

int main(void) {
  int32_t out[3];
  kiln_status status = counting_iota(kiln_cpu(), out, 3);
  if (status == KILN_OK) {
    printf("%d %d %d\n", out[0], out[1], out[2]);
  } else {
    fprintf(stderr, "%s\n", kiln_status_message(status));
  }
  return status != KILN_OK;
}
