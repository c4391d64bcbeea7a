#include "engine/text/jinja/jinja.h"

#include "engine/text/jinja/interpreter.h"

struct jinja {
    struct pool pool;
    const char *name;
    const struct node *body;
};

struct compilation {
    struct work work;
    struct span source;
    struct jinja *template;
};

static void compile(void *context)
{
    struct compilation *compilation = context;
    struct work *work = &compilation->work;
    const struct node *body = jinja_parse(work, compilation->source);
    const char *name = string_utf8(work, string_of(work, work->name), SIZE_MAX);
    compilation->template = WORK_NEW(work, struct jinja, .name = name, .body = body);
    compilation->template->pool = work->pool;
}

status jinja_compile(struct span source, const char *name, struct jinja **template, struct error *error)
{
    struct compilation compilation = {.work = {.name = name, .line = 1, .error = error}, .source = source};
    status result = work_run(&compilation.work, compile, &compilation);
    if (result != OK)
        pool_release(&compilation.work.pool);
    *template = compilation.template;
    return result;
}

void jinja_free(struct jinja *template)
{
    if (!template)
        return;
    struct pool pool = template->pool; /* in which the template itself lies */
    pool_release(&pool);
}

struct rendering {
    struct render render;
    const struct jinja *template;
    const struct jinja_setup *setup;
    struct string text;
};

static struct value import(struct work *work, const struct jinja_setup *setup, const json_t *json);

static struct value import_object(struct work *work, const struct jinja_setup *setup, json_t *object)
{
    struct value dict = dict_new(work, DICT);
    for (void *member = json_object_iter(object); member; member = json_object_iter_next(object, member)) {
        struct span key = {json_object_iter_key(member), json_object_iter_key_len(member)};
        struct value value = import(work, setup, json_object_iter_value(member));
        dict_set(work, dict.dict, string_value(string_decode(work, key, QUOTED)), value);
    }
    return dict;
}

static struct value import(struct work *work, const struct jinja_setup *setup, const json_t *json)
{
    work_descend(work);
    if (json_is_object(json))
        return import_object(work, setup, (json_t *)json);
    if (json_is_array(json)) {
        struct value list = list_new(work, LIST);
        list_reserve(work, list.list, json_array_size(json));
        for (size_t i = 0; i < json_array_size(json); i++)
            list_append(work, list.list, import(work, setup, json_array_get(json, i)));
        return list;
    }
    if (json_is_string(json)) {
        rune mark = setup->is_trusted && setup->is_trusted(setup->context, json) ? 0 : QUOTED;
        return string_value(
            string_decode(work, (struct span){json_string_value(json), json_string_length(json)}, mark));
    }
    if (json_is_number(json))
        return json_is_real(json) ? real_value(json_real_value(json)) : integer_value(json_integer_value(json));
    return json_is_boolean(json) ? boolean_value(json_is_true(json)) : NONE_VALUE;
}

static void render_all(void *context)
{
    struct rendering *rendering = context;
    struct render *render = &rendering->render;
    struct scope *scope = scope_within(render, NULL);
    scope->names = *import_object(&render->work, rendering->setup, (json_t *)rendering->setup->variables).dict;
    render->loop_name = string_value(string_of(&render->work, "loop"));
    rendering->text = render_capture(render, scope, rendering->template->body).string;
}

status jinja_render(const struct jinja *template, const struct jinja_setup *setup, struct marked_text *output,
                    struct error *error)
{
    struct rendering rendering = {
        .render = {.work = {.name = template->name, .line = 1, .error = error}, .now = setup->now},
        .template = template,
        .setup = setup,
    };
    if (setup->is_trial)
        work_ration(&rendering.render.work, 100);
    status result = work_run(&rendering.render.work, render_all, &rendering);
    if (result == OK)
        result = string_encode(rendering.text, output, error);
    pool_release(&rendering.render.work.pool);
    return result;
}
