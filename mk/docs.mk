# The generated tables of docs/models.md and cluster.md. Each lies between a comment that names it and one that ends it.

.PHONY: model-tables

$(BUILD)/model-table: $(call objects_of,bench/model_table.c) $(BUILD)/libtools.a $(BUILD)/libsluice.a
	$(link)

model-tables: tables/models tables/cluster ## Write the tables of families, plans and predictions in docs/ afresh

tables/%: $(BUILD)/model-table FORCE
	@mkdir -p $(BUILD)/sparse/$*
	@$< $* $(BUILD)/sparse/$* >$(BUILD)/$*-tables.md
	@awk 'NR == FNR { if ($$0 == "") n++; else tables[n + 0] = tables[n + 0] $$0 "\n"; next } \
		/^<!-- end/ { skipping = 0 } !skipping { print } \
		/^<!-- make model-tables/ { printf "\n%s\n", tables[done++]; skipping = 1 }' \
		$(BUILD)/$*-tables.md docs/$*.md >$(BUILD)/$*.md
	@cp $(BUILD)/$*.md docs/$*.md
