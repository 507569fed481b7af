// A bounded first-in, first-out queue of pointers between threads.
#pragma once

#include <stdbool.h>

struct queue;

struct queue *queue_create(int capacity); // NULL without memory

// Waits for room. Returns false, and keeps nothing, once the queue is closed.
bool queue_push(struct queue *queue, void *item);

// Waits up to `seconds` for an item, or without limit if that is negative. A closed queue gives what it still holds.
void *queue_pop(struct queue *queue, double seconds);

void queue_close(struct queue *queue);

// No thread may still be using it. Items left in it go to `release`.
void queue_destroy(struct queue *queue, void (*release)(void *item));
