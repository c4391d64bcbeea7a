# Long checks of the server and its threads, which CI leaves out. docs/reliability.md has the figures.

LOAD_MINUTES ?= 30
load = python3 -B -u bench/load.py --sluice $(BUILD)/sluice --folder $(BUILD)/load $(if $(SANITIZE),--sanitized --ram-mib 2048)

THREADED_FOLDERS := io cache engine/scheduler engine/prefixes tools/serve simulation
THREADED_TESTS := $(foreach folder,$(THREADED_FOLDERS),$(BUILD)/tests/$(subst /,-,$(folder)))
# Reports go to files, so that one from a process whose exit status nobody reads counts too. Older sanitizers cannot
# start among the random addresses of newer kernels.
RACES := $(abspath $(BUILD))/races
watched = TSAN_OPTIONS="log_path='$(RACES)/report' $$TSAN_OPTIONS" $(shell setarch -R true 2>/dev/null && echo setarch -R)

.PHONY: test-load test-threads run-threaded

test-load: $(BUILD)/sluice ## Keep a server under 64 clients for LOAD_MINUTES; it must not grow, or change its answers
	@$(load) --minutes $(LOAD_MINUTES)

test-threads: ## Run the tests of the pager, the scheduler and the server, and a short load, under ThreadSanitizer
	@$(MAKE) --no-print-directory -j$(JOBS) SANITIZE=thread run-threaded

ifeq ($(VARIANT),thread)
$(THREADED_TESTS): $(call objects_of,tests/support/thread_sanitizer.c)
endif

run-threaded: $(BUILD)/sluice $(THREADED_TESTS)
	@rm -rf '$(RACES)' && mkdir '$(RACES)'
	@$(watched) scripts/run-tests $(THREADED_TESTS) && $(watched) $(load) --minutes 1 --pause 30 --threads 2; \
		status=$$?; ! find '$(RACES)' -type f -exec cat {} + | grep '' && exit $$status
