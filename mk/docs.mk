# The generated tables of docs/models.md. Each lies between a comment that names it and one that ends it.

.PHONY: model-tables

$(BUILD)/model-table: $(call objects_of,bench/model_table.c) $(BUILD)/libtools.a $(BUILD)/libsluice.a
	$(link)

model-tables: $(BUILD)/model-table ## Write the tables of families and plans in docs/models.md afresh
	@mkdir -p $(BUILD)/sparse
	@$< $(BUILD)/sparse >$(BUILD)/tables.md
	@awk 'NR == FNR { if ($$0 == "") n++; else tables[n + 0] = tables[n + 0] $$0 "\n"; next } \
		/^<!-- end/ { skipping = 0 } !skipping { print } \
		/^<!-- make model-tables/ { printf "\n%s\n", tables[done++]; skipping = 1 }' \
		$(BUILD)/tables.md docs/models.md >$(BUILD)/models.md
	@cp $(BUILD)/models.md docs/models.md
