/* ---- The command line ---- */

static library_entry_points library = {LIBRARY(call), LIBRARY(select)};

static bool is_checking;

/* Otherwise a kernel that calls exit(0) would pass. */
static void fail_if_checking(void) {
  if (!is_checking) return;
  fputs("error: the kernel exited the process\n", stderr);
  _Exit(1);
}

static void abort_with_error(const char* message) {
  is_checking = false;
  fflush(stdout);
  fprintf(stderr, "error: %s\n", message);
  exit(1);
}

static const char usage[] =
    "Usage: harness [DIRECTORY] [OPTION]...\n"
    "Runs the cases in DIRECTORY, which defaults to the one that contains this program.\n\n"
    "  --backend B         only cuda, hip or cpu\n"
    "  --filter TEXT       only the cases whose name contains TEXT\n"
    "  --variant TEXT      each variant that fits and whose label contains TEXT, or `all`;\n"
    "                      otherwise the dispatcher chooses\n"
    "  --bench             also print the median time, with a cold L2 cache\n"
    "  --number N          launches in each sample [1]\n"
    "  --repeat N          samples [20]\n"
    "  --min-repeat-ms MS  raise --number until a sample lasts this long [0]\n\n"
    "Exits 0 if all pass, 1 if any fails, 2 on wrong usage, and 77 with no usable device.\n";

static const char* const backend_names[] = {
    [KILN_BACKEND_CUDA] = "cuda", [KILN_BACKEND_HIP] = "hip", [KILN_BACKEND_CPU] = "cpu"};

static struct {
  const char *directory, *filter, *variant;
  unsigned backends;
  bool bench;
  timing_options timing;
} options = {".", "", NULL, ON_CUDA | ON_HIP | ON_CPU, false, {1, 20, 0}};

static int passed_count, failed_count;

__attribute__((noreturn)) static void reject_option(const char* option) {
  fprintf(stderr, "error: `%s` is unknown, or its value is missing or wrong\n\n%s", option, usage);
  exit(2);
}

static double parse_number_option(const char* option, const char* value, double minimum) {
  char* end;
  double number = strtod(value, &end);
  if (end == value || *end || !(minimum <= number && number <= MAX_COUNT)) reject_option(option);
  return number;
}

static void set_option(const char* option, const char* value) {
  if (is_equal(option, "--backend")) {
    options.backends = 0;
    for (int backend = KILN_BACKEND_CUDA; backend <= KILN_BACKEND_CPU; backend++) {
      if (is_equal(value, backend_names[backend])) options.backends = 1u << backend;
    }
    if (!options.backends) reject_option(option);
  } else if (is_equal(option, "--filter")) {
    options.filter = value;
  } else if (is_equal(option, "--variant")) {
    options.variant = is_equal(value, "all") ? "" : value;
  } else {
    options.bench = true;
    if (is_equal(option, "--number")) {
      options.timing.number = (uint32_t)parse_number_option(option, value, 1);
    } else if (is_equal(option, "--repeat")) {
      options.timing.repeat = (uint32_t)parse_number_option(option, value, 1);
    } else if (is_equal(option, "--min-repeat-ms")) {
      options.timing.min_repeat_ms = parse_number_option(option, value, 0);
    } else {
      reject_option(option);
    }
  }
}

static void parse_options(char** argv) {
  char* slash = strrchr(argv[0], '/');
  if (slash) *slash = '\0', options.directory = argv[0];
  while (*++argv) {
    if (is_equal(*argv, "--help")) {
      fputs(usage, stdout);
      exit(0);
    } else if (is_equal(*argv, "--bench")) {
      options.bench = true;
    } else if (**argv != '-') {
      options.directory = *argv;
    } else if (argv[1]) {
      set_option(argv[0], argv[1]);
      argv++;
    } else {
      reject_option(*argv);
    }
  }
}

static void print_median_time(const test_case* test, int variant) {
  size_t count = options.timing.repeat;
  double* seconds = allocate_zeroed(count * sizeof *seconds);
  time_variants(test, &variant, 1, options.timing, true, &(uint32_t){0}, seconds);
  qsort(seconds, count, sizeof *seconds, compare_doubles);
  printf("  median %.3f us\n", 1e6 * (seconds[count / 2] + seconds[(count - 1) / 2]) / 2);
  free(seconds);
}

/* Returns whether the variant ran and passed. */
static bool report_variant(test_case* test, int variant, int baseline) {
  const char* const* labels = functions[test->function].labels;
  int32_t chosen;
  if (select_variant(test, variant, &chosen) == NOT_APPLICABLE) return false;
  const char* label = chosen < 0 ? backend_names[test->device->queue.backend] : labels[chosen];
  printf("%s [%s]\n", test->name, label);
  fflush(stdout); /* so that a crash shows its case */
  check_variant(test, variant, baseline, baseline == NO_BASELINE ? NULL : labels[baseline]);
  if (*failures) {
    for (char* line = strtok(failures, "\n"); line; line = strtok(NULL, "\n")) {
      printf("  %s\n", line);
    }
    puts("  FAILED");
    failed_count++;
    return false;
  }
  FOR_EACH_BUFFER(arg, test) {
    if (arg->check > EMPTY && !arg->expected) printf("  %s has no expected values\n", arg->name);
  }
  passed_count++;
  if (options.bench) print_median_time(test, variant);
  return true;
}

/* Returns whether the function has code for the device. */
static bool run_case(test_case* test, int backend) {
  const char* const* labels = functions[test->function].labels;
  int32_t chosen;
  load_case(test, backend);
  selection dispatch = select_variant(test, DISPATCH, &chosen);
  if (dispatch != SELECTED || !options.variant) {
    report_variant(test, DISPATCH, NO_BASELINE);
  } else {
    for (int variant = 0, baseline = NO_BASELINE; labels[variant]; variant++) {
      if (!strstr(labels[variant], options.variant)) continue;
      if (report_variant(test, variant, baseline) && baseline == NO_BASELINE) baseline = variant;
    }
  }
  unload_case(test);
  return dispatch != NOT_APPLICABLE;
}

int main(int argc, char** argv) {
  if (argc < 1) return 2;
  parse_options(argv);
  library_description description = {
      LIBRARY(digest)(), NULL, sizeof argument_counts / sizeof *argument_counts, argument_counts};
  size_t case_count;
  static test_case* volatile cases; /* stays reachable, so that a leak checker reports nothing */
  cases = read_cases(options.directory, &description, &case_count);
  atexit(fail_if_checking);
  is_checking = true;
  unsigned requested = 0, available = 0, used = 0; /* sets of back ends */
  for (test_case* test = cases; test < cases + case_count; test++) {
    if (!strstr(test->name, options.filter)) continue;
    for (int backend = KILN_BACKEND_CUDA; backend <= KILN_BACKEND_CPU; backend++) {
      unsigned bit = functions[test->function].backends & options.backends & 1u << backend;
      if (bit & ~requested && !open_device(backend)) available |= bit;
      requested |= bit;
      if (bit & available && run_case(test, backend)) used |= bit;
    }
  }
  is_checking = false;
  printf("%d passed, %d failed\n", passed_count, failed_count);
  if (!failed_count && requested & ~ON_CPU && !(used & ~ON_CPU)) {
    fputs("skipped: there is no GPU that the library was built for\n", stderr);
    return 77;
  }
  if (passed_count + failed_count == 0) fail("no case ran; check the options, and add `tests`");
  return failed_count > 0;
}
