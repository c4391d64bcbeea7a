/* Reads the fields of a request's body. The first fault is kept as a 400 that names its field; after it, and for a
 * field that is absent or null, every reader yields its default. So a caller reads on, and looks once at the end. */
#pragma once

#include "tools/serve/dialect.h"

struct field {
    json_t *value; /* NULL if it is absent or null */
    struct refusal *refusal;
    char path[96];
};

/* Clears the refusal. */
struct field field_root(json_t *body, struct refusal *refusal);
bool field_has_failed(struct field any);

/* The message goes on from the field's name: "must be ...". */
void field_refuse(struct field field, const char *format, ...) PRINTF_LIKE(2);
extern const struct refusal lack_of_memory;
void field_lack_memory(struct field any);

struct field field_member(struct field object, const char *key);
/* A member that must be there. */
struct field field_needed(struct field object, const char *key);
/* The member of either name, the first by preference. */
struct field field_either(struct field object, const char *key, const char *other_key);

size_t field_count(struct field list);
/* An item is always needed. */
struct field field_item(struct field list, size_t index);

/* These yield NULL by default. The value stays the body's. */
json_t *field_object(struct field field);
json_t *field_text(struct field field);
/* A string that is not empty and holds no NUL. */
const char *field_name(struct field field);

/* Whether it is that string. It finds no fault. */
bool field_is(struct field field, const char *text);
/* The index among `choices`, which end with NULL; -1 by default. */
int field_choice(struct field field, const char *const *choices);
#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})

bool field_flag(struct field field, bool otherwise);
double field_number(struct field field, double low, double high, double otherwise);
/* 7.0 will do for 7. What is above `cap` counts as `cap`. */
int64_t field_integer(struct field field, int64_t low, int64_t cap, int64_t otherwise);

/* -1 unless the value is a whole number below `token_count`. */
int32_t json_token_id(const json_t *value, uint32_t token_count);
