# The long forms of the tests in tests/stored; docs/reliability.md has the figures.

KILLS ?= 1000
STRIDE ?= 1
SHIM := $(BUILD)/tests/scarcity.so

# It stands in front of the sanitizers' allocator, and so is built without them.
$(SHIM): tests/stored/scarcity/shim.c Makefile
	@mkdir -p $(@D)
	@echo "  CC    $<"
	@$(CC) $(call flags_of,$<) -O2 -fPIC -shared $< -o $@

$(BUILD)/tests/stored: | $(SHIM)
$(BUILD)/tests/stored: private LDFLAGS += -Wl,--wrap=pool_take

.PHONY: test-kills test-scarcity

test-kills: $(BUILD)/sluice $(BUILD)/tests/stored ## Kill sluice KILLS times while it writes; each next start must work
	@KILLS=$(KILLS) $(BUILD)/tests/stored --filter 'kills/*' --jobs 1 --ignore-warnings

test-scarcity: $(BUILD)/sluice $(BUILD)/tests/stored ## Fail every allocation of a start in turn; SANITIZE=1 finds leaks too
	@STRIDE=$(STRIDE) $(BUILD)/tests/stored --filter 'scarcity/*' --jobs 1 --ignore-warnings
