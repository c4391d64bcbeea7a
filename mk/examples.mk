.PHONY: link-flags

$(BUILD)/examples/%: $(call objects_of,examples/%.c) $(BUILD)/libsluice.a
	$(link)

test-programs: $(patsubst %.c,$(BUILD)/%,$(wildcard examples/*.c))

link-flags: ## Print what a program needs after build/libsluice.a
	@echo $(LIBRARIES)
