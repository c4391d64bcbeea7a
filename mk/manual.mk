# The manual page and the completions: the templates in manual/, filled in from the table in tools/options.c.

MANUAL_FILES := $(addprefix $(BUILD)/manual/,sluice.1 sluice.bash _sluice)
MANUAL_EPOCH = $(or $(SOURCE_DATE_EPOCH),$(shell git log -1 --format=%ct 2>/dev/null),$(shell date +%s))

.PHONY: manual

manual: $(MANUAL_FILES) ## Write the manual page and the completions for bash and zsh into build/manual

# A generator that was built for another processor cannot run here.
all: $(if $(filter $(MACHINE),$(shell uname -m)),manual)

$(BUILD)/tests/tools: | $(MANUAL_FILES)

$(BUILD)/fill-manual: $(call objects_of,$(wildcard manual/*.c)) $(BUILD)/libtools.a $(BUILD)/libsluice.a
	$(link)

$(MANUAL_FILES): $(BUILD)/manual/%: manual/%.in $(BUILD)/fill-manual
	@mkdir -p $(@D)
	@echo "  FILL  $@"
	@$(BUILD)/fill-manual $$(date -u +%F -d @$(MANUAL_EPOCH)) <$< >$@
