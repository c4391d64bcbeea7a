# The bundle is for other machines' cards, so it has a build of its own. Machine code for 8.0 runs on every 8.x, and
# what is not listed here runs the PTX of the first.

BUNDLE_ARCHS ?= $(filter 61 75 80 90 120,$(KNOWN_ARCHS))
BUNDLE_PROGRAMS ?= sluice $(GPU_TESTS) bench/cuda

.PHONY: bundle

bundle: ## Pack sluice and the GPU tests with their libraries, for a machine that has only the NVIDIA driver
	@scripts/packages install build test bundle
	@$(if $(CUDA_SOURCES),,echo "This bundle will have no CUDA: nvcc was not found, or CUDA=off was given." >&2)
	@$(MAKE) --no-print-directory -j$(JOBS) BUILD=$(BUILD)/portable SHARED_CUDA=1 CUDA_ARCHS='$(BUNDLE_ARCHS)' \
		$(addprefix $(BUILD)/portable/,$(BUNDLE_PROGRAMS))
	@scripts/bundle $(BUILD)/portable $(BUILD) $(BUNDLE_PROGRAMS)
