# docs/install.md says what goes where. scripts/install has the defaults of PREFIX, LIBDIR and SYSCONFDIR.

.PHONY: install uninstall test-install

all:
	@touch $(BUILD)/finished

# Under sudo the PATH and the variables of the last `make` are gone, and building again would give another program. So
# `make install` by itself builds only if something has changed since, or if it is told how to build.
BUILD_INPUTS := $(wildcard Makefile mk io policy cache kernels engine tools manual packaging)
reasons_to_build = $(filter-out install,$(MAKECMDGOALS)) \
	$(filter CC=% CFLAGS=% LDFLAGS=% CUDA% NVCC% MARKED=%,$(MAKEOVERRIDES)) \
	$(shell find $(BUILD_INPUTS) -type f -newer $(BUILD)/finished -print -quit 2>&1)

install: $(if $(strip $(reasons_to_build)),all) ## Install under PREFIX, /usr/local by default; DESTDIR stages it
	@scripts/install add $(BUILD) $(SONAME)

uninstall: ## Remove what `make install` put under the same PREFIX
	@scripts/install remove $(BUILD) $(SONAME)

$(BUILD)/tests/install: | all

test-install: ## As root: try the Debian package, the archive and a clone, in a mount namespace; takes some minutes
	@tests/install/three-ways
