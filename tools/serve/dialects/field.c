#include "tools/serve/dialects/field.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

struct field field_root(json_t *body, struct refusal *refusal)
{
    *refusal = (struct refusal){0};
    return (struct field){.value = body, .refusal = refusal};
}

bool field_has_failed(struct field any)
{
    return any.refusal->http_status != 0;
}

void field_refuse(struct field field, const char *format, ...)
{
    if (field_has_failed(field))
        return;
    struct refusal *refusal = field.refusal;
    *refusal = (struct refusal){.http_status = 400, .kind = REFUSAL_INVALID};
    snprintf(refusal->field, sizeof refusal->field, "%s", field.path);
    size_t used = (size_t)snprintf(refusal->message, sizeof refusal->message, "'%s' ", field.path);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(refusal->message + used, sizeof refusal->message - used, format, arguments);
    va_end(arguments);
}

const struct refusal lack_of_memory = {
    .http_status = 500,
    .kind = REFUSAL_FAILED,
    .message = "The server is out of memory. Close other programs, or lower --ram.",
};

void field_lack_memory(struct field any)
{
    if (!field_has_failed(any))
        *any.refusal = lack_of_memory;
}

/* The value, if there is one to read and it `is_right`. */
static json_t *checked(struct field field, bool is_right, const char *kind)
{
    if (field.value && !is_right)
        field_refuse(field, "must be %s.", kind);
    return field_has_failed(field) ? NULL : field.value;
}

static struct field present(struct field field)
{
    if (!field.value)
        field_refuse(field, "is required.");
    return field;
}

struct field field_member(struct field object, const char *key)
{
    json_t *value = json_object_get(field_object(object), key);
    size_t used = strlen(object.path);
    snprintf(object.path + used, sizeof object.path - used, "%s%s", used ? "." : "", key);
    object.value = json_is_null(value) ? NULL : value;
    return object;
}

struct field field_needed(struct field object, const char *key)
{
    return present(field_member(object, key));
}

struct field field_either(struct field object, const char *key, const char *other_key)
{
    struct field first = field_member(object, key), second = field_member(object, other_key);
    return first.value || !second.value ? first : second;
}

size_t field_count(struct field list)
{
    return json_array_size(checked(list, json_is_array(list.value), "a list"));
}

struct field field_item(struct field list, size_t index)
{
    json_t *value = json_array_get(list.value, index);
    size_t used = strlen(list.path);
    snprintf(list.path + used, sizeof list.path - used, "[%zu]", index);
    list.value = json_is_null(value) ? NULL : value;
    return present(list);
}

json_t *field_object(struct field field)
{
    return checked(field, json_is_object(field.value), "an object");
}

json_t *field_text(struct field field)
{
    return checked(field, json_is_string(field.value), "a string");
}

const char *field_name(struct field field)
{
    const char *name = json_string_value(field_text(field));
    bool is_name = name && name[0] && strlen(name) == json_string_length(field.value);
    return checked(field, is_name, "a name that is not empty and holds no NUL") ? name : NULL;
}

bool field_is(struct field field, const char *text)
{
    return json_is_string(field.value) && json_string_length(field.value) == strlen(text) &&
           strcmp(json_string_value(field.value), text) == 0;
}

int field_choice(struct field field, const char *const *choices)
{
    if (!field.value)
        return -1;
    for (int i = 0; choices[i]; i++)
        if (field_is(field, choices[i]))
            return i;
    char listed[256] = "";
    for (size_t i = 0, used = 0; choices[i]; i++, used = strlen(listed))
        snprintf(listed + used, sizeof listed - used, "%s\"%s\"", !i ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    field_refuse(field, "must be %s.", listed);
    return -1;
}

bool field_flag(struct field field, bool otherwise)
{
    return checked(field, json_is_boolean(field.value), "true or false") ? json_is_true(field.value) : otherwise;
}

double field_number(struct field field, double low, double high, double otherwise)
{
    if (!field.value)
        return otherwise;
    double number = json_number_value(field.value);
    if (json_is_number(field.value) && number >= low && number <= high)
        return number;
    field_refuse(field, "must be a number from %g to %g.", low, high);
    return otherwise;
}

int64_t field_integer(struct field field, int64_t low, int64_t cap, int64_t otherwise)
{
    if (!field.value)
        return otherwise;
    double number = json_number_value(field.value);
    if (!json_is_number(field.value) || number != floor(number) || number < (double)low) {
        field_refuse(field,
                     low == INT64_MIN ? "must be a whole number." : "must be a whole number from %" PRId64 " on.", low);
        return otherwise;
    }
    if (json_is_integer(field.value))
        return MIN(json_integer_value(field.value), cap);
    return number >= (double)cap ? cap : (int64_t)number;
}

int32_t json_token_id(const json_t *value, uint32_t token_count)
{
    double id = json_is_number(value) ? json_number_value(value) : -1;
    return id >= 0 && id < token_count && id == floor(id) ? (int32_t)id : -1;
}
