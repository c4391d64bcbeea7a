/* Continues a text greedily: complete MODEL TEXT */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sluice.h"

static sluice_error error;

static void check(sluice_status status)
{
    if (status == SLUICE_OK)
        return;
    fprintf(stderr, "%s\n", error.message);
    exit(1);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return fputs("Usage: complete MODEL TEXT\n", stderr), 2;
    sluice_model *model;
    sluice_sequence *sequence;
    sluice_sampler *sampler;
    int32_t *prompt;
    size_t count;
    check(sluice_open(argv[1], NULL, &model, &error));
    check(sluice_tokenize(model, argv[2], strlen(argv[2]), SLUICE_ADD_BOS, &prompt, &count, &error));
    check(sluice_load(model, NULL, &error));
    check(sluice_sequence_create(model, &sequence, &error));
    check(sluice_sampler_create(model, &(sluice_sampling){0}, &sampler, &error));

    float *logits = calloc(sluice_vocabulary_size(model), sizeof *logits);
    check(sluice_sequence_feed(sequence, prompt, count, logits, NULL, &error));
    for (int step = 0; logits && step < 32; step++) {
        int32_t token = sluice_sample(sampler, sequence, logits);
        if (sluice_token_is_end(model, token))
            break;
        const char *text = sluice_token_text(model, token, &count);
        fwrite(text, 1, count, stdout);
        check(sluice_sequence_feed(sequence, &token, 1, logits, NULL, &error));
    }
    putchar('\n');

    free(logits);
    free(prompt);
    sluice_sampler_free(sampler);
    sluice_sequence_free(sequence);
    sluice_close(model);
}
