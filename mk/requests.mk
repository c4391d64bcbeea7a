# The tests of requests script the model by standing between the engine and its sampler.

$(BUILD)/tests/engine-requests: private LDFLAGS += -Wl,--wrap=sluice_sample
