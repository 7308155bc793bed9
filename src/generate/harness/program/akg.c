/* ---- The entry points that AKG's driver calls; build with -shared -fPIC ---- */

/* `buffers` are the caller's, in host memory. They receive the result of one launch. */
__attribute__((unused)) static void run_akg_case(const char* description, const void** buffers,
                                                 const timing_options* timing) {
  if (open_device(KILN_BACKEND_CUDA)) fail("there is no CUDA driver, or it finds no device");
  char* text = strcpy(allocate_zeroed(strlen(description)), description);
  test_case test = parse_case(&(parser){.text = text, .directory = "."});
  test.device = &devices[KILN_BACKEND_CUDA];
  const void** buffer = buffers;
  FOR_EACH_BUFFER(arg, &test) allocate_buffer(&test, arg, *buffer++, get_data_size(arg));
  run_variant(&test, DISPATCH, 0);
  FOR_EACH_BUFFER(arg, &test) {
    void* output = (void*)(uintptr_t)*buffers++;
    if (arg->check > EMPTY) memcpy(output, arg->results[0] + GUARD_BYTES, get_data_size(arg));
  }
  if (timing) {
    if ((int)timing->number < 1 || (int)timing->repeat < 1) {
      fail("number and repeat must be at least 1");
    }
    double *seconds = allocate_zeroed(timing->repeat * sizeof *seconds), total = 0;
    time_variants(&test, &(int){DISPATCH}, 1, *timing, false, &(uint32_t){0}, seconds);
    for (uint32_t index = 0; index < timing->repeat; index++) total += seconds[index];
    printf("average latency = %.10fms\n", 1e3 * total / timing->repeat);
    fflush(stdout);
    free(seconds);
  }
  unload_case(&test);
  FOR_EACH_BUFFER(arg, &test) free(arg->axes);
  free(test.arguments);
  free(test.pointers);
  free(text);
}
