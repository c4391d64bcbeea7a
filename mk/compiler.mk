# Refuses a compiler that lacks what the kernels use: __builtin_shufflevector (from gcc 12) or an instruction set.

NEWEST_FLAGS := $(if $(filter x86_64,$(MACHINE)),$(FLAGS_avxvnni))$(if $(filter aarch64,$(MACHINE)),$(FLAGS_neon))
COMPILER_PROBE := _Static_assert(__has_builtin(__builtin_shufflevector), "");

.PHONY: compiler

# With no compiler at all, scripts/packages names the one to install.
libraries: $(if $(MACHINE),compiler)

compiler:
	@echo '$(COMPILER_PROBE)' | $(CC) $(NEWEST_FLAGS) -fsyntax-only -xc - 2>/dev/null || { \
		echo "This compiler is too old: $$($(CC) --version | head -n 1)"; \
		echo "sluice needs gcc 12 or clang 14, or later. Install one and name it, as in: make CC=gcc-12"; exit 1; } >&2
