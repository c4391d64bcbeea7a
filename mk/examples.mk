# The examples name the header as it is installed.

EXAMPLES := $(wildcard examples/*.c)
$(foreach example,$(EXAMPLES),$(eval FLAGS_$(example) := -iquote engine))

$(BUILD)/examples/%: $(call objects_of,examples/%.c) $(BUILD)/libsluice.a
	$(link)

test-programs: $(EXAMPLES:%.c=$(BUILD)/%)
