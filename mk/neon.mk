# The NEON kernels: their flags, and the static program that tests them under qemu on other processors.

# gcc would start so many loads early that the sums spill. Clang has no such pass.
ifeq ($(MACHINE),aarch64)
$(call objects_of,$(wildcard kernels/arm/*_neon.c)): FLAGS_neon += \
	$(if $(findstring clang,$(shell $(CC) --version)),,-fno-schedule-insns)
endif

ARM64_CC ?= aarch64-linux-gnu-gcc
ARM64_LIBC := $(filter /%,$(shell $(ARM64_CC) -print-file-name=libc.a 2>/dev/null))
ARM64_BUILD := $(BUILD)/arm64
ARM64_SOURCES := io/error.c io/thread.c $(wildcard kernels/*.c $(patsubst %,kernels/%/*.c,arm cpu ref)) \
	$(wildcard $(patsubst %,tests/support/%.c,backend_checks* trial weights)) \
	$(patsubst %,tests/kernels/%.c,products_test vectors_test neon/runner)
ARM64_OBJECTS := $(ARM64_SOURCES:%=$(ARM64_BUILD)/%.o)

# One slow copy of each loop compiles in seconds. The rest, and above all kernels/ref, is to be quick under qemu.
ARM64_FLAGS := -O2
$(ARM64_BUILD)/kernels/arm/products_neon.c.o: ARM64_FLAGS := -O1 -DEMULATED_INTRINSICS

without_host_headers = $(filter-out -isystem /%,$1)

$(ARM64_BUILD)/%.c.o: %.c Makefile mk/neon.mk
	@mkdir -p $(@D)
	@echo "  CC    $< (arm64)"
	@$(ARM64_CC) -Itests/kernels/neon $(call without_host_headers,$(call flags_of,$<)) $(ARM64_FLAGS) -MMD -MP -c $< -o $@

$(ARM64_BUILD)/kernels-test: $(ARM64_OBJECTS)
	@echo "  LINK  $@"
	@$(ARM64_CC) -static $^ -pthread -lm -o $@

# Where it is not built, its tests say that they were skipped. The phony step has it built once the compiler is there.
ifeq ($(SANITIZE)$(filter aarch64,$(MACHINE)),)
.PHONY: arm64-kernels-test
arm64-kernels-test: $(if $(ARM64_LIBC),$(ARM64_BUILD)/kernels-test)
$(BUILD)/tests/kernels-neon: | arm64-kernels-test
endif

-include $(ARM64_OBJECTS:.o=.d)
