# The GPU's tests without a GPU: a C++ compiler builds kernels/cuda for the CPU, against tests/emulator.
#
#   make test-gpu-emulated EMULATED_ARCH=61   takes the products of that compute capability: 61, 75 or 80

EMULATED_ARCH ?= 80
EMULATED_BUILD := $(BUILD)/emulated-$(EMULATED_ARCH)
EMULATED_OBJECTS := $(patsubst %,$(EMULATED_BUILD)/%.o,$(call find,kernels/cuda,*.cu))
EMULATED_TESTS := $(addprefix $(EMULATED_BUILD)/,$(GPU_TESTS))

EMULATED_FLAGS := -x c++ -std=c++17 -O2 -g1 -march=native -ffp-contract=off -fno-math-errno -fno-strict-aliasing \
	-fno-exceptions -fno-threadsafe-statics -fsanitize=alignment -fsanitize-undefined-trap-on-error \
	-Itests/emulator -I. -D__CUDACC__ -D__CUDA_ARCH__=$(EMULATED_ARCH)0

$(EMULATED_BUILD)/%.cu.o: %.cu mk/emulator.mk
	@mkdir -p $(@D)
	@echo "  CXX   $< (emulated)"
	@$(CXX) $(EMULATED_FLAGS) -MMD -MP -c $< -o $@

$(EMULATED_BUILD)/tests/kernels-cuda: $(call objects_of,$(wildcard tests/kernels/cuda/*_test.c))
$(EMULATED_BUILD)/tests/engine-gpu: $(call objects_of,$(wildcard tests/engine/gpu/*_test.c))
$(EMULATED_BUILD)/tests/%: private LDFLAGS += -Wl,--wrap=time_card

# The objects come before the libraries, and so take the place of their CUDA back end.
$(EMULATED_TESTS): $(EMULATED_OBJECTS) $(call objects_of,$(wildcard tests/emulator/*.c)) \
		$(BUILD)/libsupport.a $(BUILD)/libtools.a $(BUILD)/libsluice.a
	$(call link,$(filter %.a,$^) -lcriterion)

.PHONY: test-gpu-emulated

test-gpu-emulated: $(EMULATED_TESTS) ## Run the GPU's tests on the CPU, with CUDA emulated; takes some minutes
	@scripts/run-tests $(EMULATED_TESTS)

-include $(EMULATED_OBJECTS:.o=.d)
