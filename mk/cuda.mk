# The CUDA back end is built wherever nvcc is found. Its runtime is static, so the program starts without a driver.
#
#   make CUDA=off              leaves it out
#   make CUDA_ARCHS="86 120"   machine code for these compute capabilities, and PTX of the first for any later card;
#                              by default for this machine's cards or, with none, for the oldest that nvcc knows
#   make NVCC=/path/to/nvcc    another toolkit; NVCCFLAGS adds flags, such as -ccbin=g++-12

CUDA ?= auto
ifeq ($(filter auto off,$(CUDA)),)
$(error CUDA=$(CUDA) means nothing here. Use CUDA=off, or leave it out to build with CUDA wherever nvcc is found)
endif
ifeq ($(origin NVCC),undefined)
NVCC := $(firstword $(shell command -v nvcc) $(wildcard /usr/local/cuda/bin/nvcc))
endif

CUDA_SOURCES := $(if $(filter off,$(CUDA)),,$(if $(NVCC),$(call find,kernels/cuda,*.cu)))

ifneq ($(CUDA_SOURCES),)
LIBRARY_SOURCES := $(filter-out kernels/cuda/absent.c,$(LIBRARY_SOURCES))

# dp4a came with 6.1.
KNOWN_ARCHS := $(shell $(NVCC) --list-gpu-arch | tr -dc '0-9\n' | sort -nu | awk '$$1 >= 61')
CARD_ARCHS := $(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | tr -d . | grep -x '[0-9]*')
ifeq ($(origin CUDA_ARCHS),undefined)
CUDA_ARCHS := $(or $(filter $(CARD_ARCHS),$(KNOWN_ARCHS)),$(firstword $(KNOWN_ARCHS)))
endif

# Equal bits need every rounding where the source puts it, as IEEE 754 defines it.
CUDA_FLAGS := -std=c++17 -O2 -I. --fmad=false --prec-div=true --prec-sqrt=true --ftz=false \
	-Wno-deprecated-gpu-targets -Xcompiler=-Wall,-Wextra,-fPIC,-fno-exceptions,-fno-threadsafe-statics \
	$(foreach arch,$(CUDA_ARCHS),-gencode=arch=compute_$(arch),code=sm_$(arch)) \
	$(foreach arch,$(firstword $(CUDA_ARCHS)),-gencode=arch=compute_$(arch),code=compute_$(arch)) $(NVCCFLAGS)

# nvcc knows where its libraries are, even when it is reached through a link or a distribution's wrapper.
CUDA_LIBRARIES := $(shell $(NVCC) --dryrun nothing.o 2>&1 | sed -n 's/^.. LIBRARIES=//p') -lcudart_static -ldl -lrt -lstdc++

# The bundle's programs share one copy of the kernels, which in turn use a little of libsluice.a.
ifdef SHARED_CUDA
CUDA_FLAGS += -Xfatbin=-compress-all
CUDA_RUNTIME := $(CUDA_LIBRARIES)
CUDA_LIBRARIES := -L$(BUILD) -Wl,-rpath,$(abspath $(BUILD)) -lsluice-cuda $(BUILD)/libsluice.a

$(BUILD)/libsluice.a: | $(BUILD)/libsluice-cuda.so
$(BUILD)/libsluice-cuda.so: $(call objects_of,$(CUDA_SOURCES))
	@echo "  LINK  $@"
	@$(CC) -shared $^ -Wl,--as-needed $(CUDA_RUNTIME) -pthread -lm -o $@
else
LIBRARY_SOURCES += $(CUDA_SOURCES)
endif

$(BUILD)/objects/%.cu.o: %.cu mk/cuda.mk
	@mkdir -p $(@D)
	@echo "  NVCC  $< ($(CUDA_ARCHS))"
	@$(NVCC) $(CUDA_FLAGS) $(if $(WERROR),-Werror=all-warnings -Xcompiler=-Werror) -MMD -MP -MF $(@:.o=.d) -c $< -o $@
endif

# A change of settings makes these objects anew, and through them the library.
$(call objects_of,kernels/cuda/absent.c $(CUDA_SOURCES)): $(BUILD)/cuda-settings
$(BUILD)/cuda-settings: FORCE
	@mkdir -p $(@D)
	@echo '$(NVCC) $(CUDA_FLAGS)' | cmp -s - $@ || echo '$(NVCC) $(CUDA_FLAGS)' >$@

$(BUILD)/bench/cuda: $(call objects_of,bench/cuda.c) $(BUILD)/libsluice.a
	$(link)

GPU_TESTS := tests/kernels-cuda tests/engine-gpu

# Tests measure free VRAM, so with a card the programs take turns.
RUN_TESTS := scripts/run-tests $(if $(CARD_ARCHS),-j 1)

.PHONY: test-gpu bench-gpu

test-gpu: $(addprefix $(BUILD)/,sluice $(GPU_TESTS)) ## Run the tests that need an NVIDIA card
	@$(RUN_TESTS) $(addprefix $(BUILD)/,$(GPU_TESTS))

GPU_BENCH_SECONDS ?= 290

# Python takes an interrupt as a request to delete its model.
bench-gpu: $(BUILD)/bench/cuda $(BUILD)/sluice ## Time the CUDA kernels, then models of eight layers, in five minutes
	@end=$$(($$(date +%s) + $(GPU_BENCH_SECONDS))); $< && \
		timeout --foreground --verbose -s INT $$((end > $$(date +%s) ? end - $$(date +%s) : 1)) \
		$(call measure,gpu --layers 8 --rounds 1)
