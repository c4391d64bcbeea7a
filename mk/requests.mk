# The tests of requests script the model by standing between the engine and its sampler.

$(BUILD)/tests/engine-requests $(BUILD)/tests/engine-requests-families $(BUILD)/tests/engine-requests-drafts: \
    private LDFLAGS += -Wl,--wrap=sluice_sample
