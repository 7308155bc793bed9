/* Chooses the variant that a call takes, or says why there is none. */

static KILN_INLINE bool kiln_has_architecture(const kiln_call* call, const kiln_target* target) {
  uint32_t arch = call->device->arch;
  return target->backend == call->queue->backend && target->least <= arch && arch <= target->most;
}

static KILN_INLINE bool kiln_runs_here(const kiln_call* call, uint32_t index) {
  const kiln_target* target = &call->kernel->targets[index];
  return kiln_has_architecture(call, target) && !(target->excluded_traits & call->device->traits) &&
         target->minimum_driver <= call->device->driver_version;
}

/* The first of the listed conditions that fails or cannot be computed. */
static __attribute__((noinline)) const kiln_condition* kiln_first_unmet(kiln_call* call,
                                                                        kiln_span conditions) {
  const kiln_kernel* kernel = call->kernel;
  for (uint32_t i = 0; i < conditions.count; i++) {
    const kiln_condition* condition = &kernel->conditions[kernel->lists[conditions.first + i]];
    int64_t value = kiln_value(call, condition->term);
    if (value < condition->least || value > condition->most || call->fault) return condition;
  }
  return NULL;
}

static __attribute__((noinline)) bool kiln_has_shared(kiln_call* call,
                                                      const kiln_variant* variant) {
  int64_t dynamic = kiln_value(call, variant->shared);
  call->shared = (uint32_t)dynamic;
  return dynamic >= 0 && dynamic <= call->device->shared_limit - variant->static_shared;
}

/* The mask of the key's interval. Neither this nor kiln_search branches on where a value falls, so
 * arguments that change between calls cost no more. */
static KILN_INLINE const uint64_t* kiln_mask_of(kiln_call* call, const kiln_key* key,
                                                size_t words) {
  int64_t value = kiln_value(call, key->term);
  const int64_t* bounds = call->kernel->numbers + key->bounds.first;
  size_t interval = 0;
  for (size_t count = key->bounds.count; count > 1; count -= count / 2) {
    size_t middle = interval + count / 2;
    interval = bounds[middle] <= value ? middle : interval;
  }
  return call->kernel->masks + key->masks + interval * words;
}

/* The group's first variant that fits. Each key rules out many at once, and is computed only when
 * the first one left depends on it. The answer counts only if there was no fault. */
static const kiln_variant* kiln_search(kiln_call* call, const kiln_group* group) {
  const kiln_kernel* kernel = call->kernel;
  uint32_t words = (group->members.count + 63) / 64;
  uint32_t key = group->keys.first, end = key + group->keys.count;
  uint64_t left[KILN_GROUP_WORDS];
  memset(left, 0xff, sizeof left);
  for (uint32_t words_left = (1u << words) - 1; words_left;) {
    uint32_t word = (uint32_t)__builtin_ctz(words_left);
    uint32_t member = word * 64 + (uint32_t)__builtin_ctzll(left[word]);
    if (member >= group->members.count) break;
    if (key < end && kernel->keys[key].first_user <= member) {
      const uint64_t* mask = kiln_mask_of(call, &kernel->keys[key++], words);
      words_left = 0;
      for (uint32_t i = words; i-- > 0;) words_left = 2 * words_left + ((left[i] &= mask[i]) != 0);
      continue;
    }
    const kiln_variant* variant = &kernel->variants[kernel->lists[group->members.first + member]];
    if (kiln_has_shared(call, variant)) return variant;
    left[word] &= left[word] - 1;
    if (!left[word]) words_left &= words_left - 1;
  }
  return NULL;
}

static KILN_COLD kiln_status kiln_say_device(const kiln_call* call) {
  const kiln_device* device = call->device;
  if (call->queue->backend == KILN_BACKEND_CPU) return kiln_say("the CPU");
  if (call->queue->backend == KILN_BACKEND_CUDA) {
    return kiln_say("%s (sm_%" PRIu32 ")", device->name, device->arch);
  }
  return kiln_say("%s (gfx%" PRIx32 ")", device->name, device->arch);
}

/* Whether a newer driver is all that the device needs to run this target's images. */
static KILN_COLD bool kiln_needs_newer_driver(const kiln_call* call, const kiln_target* target) {
  return kiln_has_architecture(call, target) && !(target->excluded_traits & call->device->traits) &&
         target->minimum_driver > call->device->driver_version;
}

static KILN_COLD kiln_status kiln_say_minimum_driver(const kiln_call* call, int version) {
  static const int releases[][2] = {{12010, 530}, {12020, 535}, {12030, 545}, {12040, 550},
                                    {12050, 555}, {12070, 565}, {12080, 570}, {12090, 575},
                                    {13000, 580}, {13010, 590}};
  int installed = call->device->driver_version;
  kiln_say("needs a driver for CUDA %d.%d", version / 1000, version % 1000 / 10);
  for (size_t i = 0; i < sizeof releases / sizeof *releases; i++) {
    if (releases[i][0] == version) kiln_say(" (release %d)", releases[i][1]);
  }
  return kiln_say(
      " or later, but the installed one is for CUDA %d.%d; upgrade it, or build with an older CUDA",
      installed / 1000, installed % 1000 / 10);
}

/* For a function that has no image that runs here: fails if the driver's version is the cause. */
static KILN_COLD kiln_status kiln_check_driver_version(const kiln_call* call) {
  int minimum = INT32_MAX;
  for (uint32_t i = 0; i < call->function->groups.count; i++) {
    const kiln_group* group = &call->kernel->groups[call->function->groups.first + i];
    const kiln_target* target = &call->kernel->targets[group->target];
    if (kiln_needs_newer_driver(call, target) && target->minimum_driver < minimum) {
      minimum = target->minimum_driver;
    }
  }
  if (minimum == INT32_MAX) return KILN_OK;
  KILN_FAIL(call, KILN_ERROR_NO_DEVICE, "its image ");
  return kiln_say_minimum_driver(call, minimum);
}

/* Names the AMD target feature that keeps this target's images off the device, if one does. */
static KILN_COLD bool kiln_say_feature_conflict(const kiln_call* call, const kiln_target* target) {
  uint32_t conflicts = target->excluded_traits & call->device->traits & ~(uint32_t)KILN_TEGRA;
  if (!conflicts || !kiln_has_architecture(call, target)) return false;
  bool is_xnack = conflicts & (KILN_XNACK_ON | KILN_XNACK_OFF);
  bool is_on = conflicts & (is_xnack ? KILN_XNACK_ON : KILN_SRAMECC_ON);
  const char* feature = is_xnack ? "xnack" : "sramecc";
  kiln_say(": the image needs %s%c, but the device has %s%c; compile it without that feature",
           feature, is_on ? '-' : '+', feature, is_on ? '+' : '-');
  return true;
}

static KILN_COLD kiln_status kiln_fail_target(const kiln_call* call, const char* built_for) {
  if (call->function) KILN_TRY(kiln_check_driver_version(call));
  KILN_FAIL(call, KILN_ERROR_TARGET, "built for %s, which cannot run on ", built_for);
  kiln_status status = kiln_say_device(call);
  for (uint32_t i = 0; call->function && i < call->function->groups.count; i++) {
    const kiln_group* group = &call->kernel->groups[call->function->groups.first + i];
    if (kiln_say_feature_conflict(call, &call->kernel->targets[group->target])) return status;
  }
  return kiln_say("; add its target and build again");
}

/* Sets call->variant if this one fits. Only arithmetic that fails is an error. */
static KILN_COLD kiln_status kiln_try_variant(kiln_call* call, const kiln_variant* variant) {
  const kiln_condition* unmet = kiln_first_unmet(call, variant->conditions);
  if (!unmet && kiln_has_shared(call, variant)) call->variant = variant;
  return call->fault ? kiln_fail_arithmetic(call, unmet ? unmet->term : variant->shared) : KILN_OK;
}

static KILN_COLD kiln_status kiln_say_misfit(kiln_call* call, const kiln_variant* variant) {
  const kiln_condition* unmet = kiln_first_unmet(call, variant->conditions);
  kiln_say("`%s` ", kiln_text(call, variant->label));
  if (unmet) return kiln_say_unmet(call, unmet);
  int64_t dynamic = kiln_value(call, variant->shared);
  if (dynamic < 0) return kiln_say("asks for %" PRId64 " bytes of shared memory", dynamic);
  return kiln_say("needs %" PRIu64 " bytes of shared memory, but the device's limit is %" PRId64,
                  (uint64_t)dynamic + variant->static_shared, call->device->shared_limit);
}

/* How many of a variant's conditions fail. */
static KILN_COLD uint32_t kiln_distance(kiln_call* call, const kiln_variant* variant) {
  uint32_t distance = 0;
  for (uint32_t i = 0; i < variant->conditions.count; i++) {
    distance += kiln_first_unmet(call, (kiln_span){variant->conditions.first + i, 1}) != NULL;
    call->fault = NULL;
  }
  return distance;
}

/* Gives the different reasons of the variants that came closest. The last are the most general. */
static KILN_COLD kiln_status kiln_fail_no_variant(kiln_call* call, uint32_t closest) {
  enum { SHOWN = 5 };
  const kiln_condition* reasons[SHOWN];
  int shown = 0;
  kiln_status status = KILN_FAIL(call, KILN_ERROR_NO_VARIANT, "no variant fits: ");
  for (uint32_t i = call->function->variants.count; i-- > 0;) {
    const kiln_variant* variant = &call->kernel->variants[call->function->variants.first + i];
    if (!kiln_runs_here(call, variant->target) || kiln_distance(call, variant) > closest) continue;
    const kiln_condition* reason = kiln_first_unmet(call, variant->conditions);
    int earlier = 0;
    while (earlier < shown && reasons[earlier] != reason) earlier++;
    if (earlier < shown) continue;
    if (shown == SHOWN) return kiln_say("; and so on");
    if (shown) kiln_say("; ");
    reasons[shown++] = reason;
    kiln_say_misfit(call, variant);
  }
  return status;
}

/* Tries the variants one by one. This defines the choice; kiln_search only gets there sooner. */
static KILN_COLD kiln_status kiln_scan(kiln_call* call) {
  const kiln_kernel* kernel = call->kernel;
  uint32_t closest = UINT32_MAX;
  call->fault = NULL;
  call->variant = NULL;
  for (uint32_t g = 0; g < call->function->groups.count; g++) {
    const kiln_group* group = &kernel->groups[call->function->groups.first + g];
    for (uint32_t i = 0; i < group->members.count && kiln_runs_here(call, group->target); i++) {
      const kiln_variant* variant = &kernel->variants[kernel->lists[group->members.first + i]];
      KILN_TRY(kiln_try_variant(call, variant));
      if (call->variant) return KILN_OK;
      closest = (uint32_t)kiln_min(closest, kiln_distance(call, variant));
    }
  }
  if (closest != UINT32_MAX) return kiln_fail_no_variant(call, closest);
  return kiln_fail_target(call, kiln_text(call, call->function->built_for));
}

static KILN_COLD kiln_status kiln_force(kiln_call* call, int32_t number) {
  if ((uint32_t)number >= call->function->variants.count) {
    return KILN_FAIL(call, KILN_ERROR_ARGUMENT, "there is no variant %" PRId32, number);
  }
  const kiln_variant* variant = &call->kernel->variants[call->function->variants.first] + number;
  if (!kiln_runs_here(call, variant->target)) {
    const kiln_target* target = &call->kernel->targets[variant->target];
    KILN_FAIL(call, KILN_ERROR_TARGET, "`%s` ", kiln_text(call, variant->label));
    if (kiln_needs_newer_driver(call, target)) {
      return kiln_say_minimum_driver(call, target->minimum_driver);
    }
    kiln_status status = kiln_say("cannot run on ");
    kiln_say_device(call);
    kiln_say_feature_conflict(call, target);
    return status;
  }
  KILN_TRY(kiln_try_variant(call, variant));
  if (call->variant) return KILN_OK;
  kiln_begin_error(call, KILN_ERROR_NO_VARIANT);
  return kiln_say_misfit(call, variant);
}

#if KILN_USES_TUNING
static const kiln_variant* kiln_tuned_variant(kiln_call* call);
#endif

/* Sets call->variant and call->shared. */
static kiln_status kiln_choose(kiln_call* call, int32_t forced) {
  const kiln_function* function = call->function;
  const kiln_condition* unmet = kiln_first_unmet(call, function->requirements);
  if (unmet) return kiln_fail_unmet(call, unmet);
  call->variant = NULL;
  if (forced != KILN_DISPATCH) return kiln_force(call, forced);
#if KILN_USES_TUNING
  call->variant = kiln_tuned_variant(call);
#endif
  for (uint32_t g = 0; g < function->groups.count && !call->variant; g++) {
    const kiln_group* group = &call->kernel->groups[function->groups.first + g];
    if (kiln_runs_here(call, group->target)) call->variant = kiln_search(call, group);
  }
  return call->variant && !call->fault ? KILN_OK : kiln_scan(call);
}
