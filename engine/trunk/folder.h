/* The room and speed of the drive that a quantized trunk is to lie on. */
#pragma once

#include "engine/model.h"

/* The file of that grade, and the name that it has until it is whole. */
struct file_path trunk_path(const sluice_model *model, enum grade grade);
struct file_path trunk_unfinished_path(const sluice_model *model, enum grade grade);

/* These two write nothing, and the folder need not exist. The room counts what that grade's file has taken already.
 * The rate is the one that `sluice drives` saved, or 0. */
uint64_t trunk_folder_room_bytes(const sluice_model *model, enum grade grade);
double trunk_folder_rate(const sluice_model *model);

/* Refuses a folder that lacks the room or lies in memory, and logs how fast it is. Call it under the folder's lock. */
status trunk_folder_check(const sluice_model *model, struct error *error);

status trunk_folder_refusal(const sluice_model *model, int cause, struct error *error);
