/* Protocol 2 of ring.h: spans that grow, gaps, the lone copy, and the reuse of slots and tables.
 *
 * Each shared word is loaded or stored in a step of its own, in the order that the code's release
 * stores and acquire loads keep. The reader asserts that whatever it reads for a position was
 * written for that position. spin_test.sh checks that it always is, and that each mutation that
 * BUILD names breaks it.
 */
#define POSITIONS 5
#define ENTRIES 4
#define SLOTS 3
#define GAP 255

/* In shared memory. A descriptor is its position plus 1. */
byte head, slots_written, lone_end, lone[2];
byte slot_position[SLOTS], slot_table[SLOTS];
byte tables[2 * ENTRIES];
byte released;

#define DESCRIPTOR(table, position) tables[(table) * ENTRIES + (position) % ENTRIES]

active proctype Poller() {
  byte next, written, oldest, cursor, table = GAP, wanted, count;

  do
  :: next == POSITIONS -> break
  :: cursor != released -> /* Refresh and FreeSlots. */
     d_step {
       cursor = released;
       do
#ifdef FREE_HELD_SLOT
       :: oldest < written && slot_position[oldest % SLOTS] < cursor -> oldest++
#else
       :: oldest + 1 < written && slot_position[(oldest + 1) % SLOTS] <= cursor -> oldest++
#endif
       :: else -> break
       od
     }
  :: next < POSITIONS && next - cursor < ENTRIES && written - oldest < SLOTS ->
     atomic {
       if
       :: wanted = 0; count = 1
       :: wanted = 1; count = 1
       :: wanted = GAP; count = 1
       :: next + 2 <= POSITIONS && next + 2 - cursor <= ENTRIES -> wanted = 0; count = 2
       fi
     }
     if
     :: wanted != GAP -> d_step {
          DESCRIPTOR(wanted, next) = next + 1;
          DESCRIPTOR(wanted, next + count - 1) = next + count
        }
     :: else
     fi;
#ifdef HEAD_BEFORE_SLOT
     head = next + count;
#endif
     if
     :: wanted != table || wanted == GAP ->
#ifdef COUNT_BEFORE_SLOT
        slots_written = written + 1;
#endif
        slot_position[written % SLOTS] = next;
        slot_table[written % SLOTS] = wanted;
        d_step { written++; table = wanted; slots_written = written }
     :: else
     fi;
     next = next + count;
     if
     :: wanted != GAP && count == 1 ->
#ifndef LONE_END_LAST
        lone_end = next;
#endif
        lone[0] = next;
        lone[1] = next;
        lone_end = next
     :: else
     fi;
     d_step { head = next; wanted = 0; count = 0 }
  od
}

active proctype Reader() {
  byte tail, seen_head, seen_slots, next_slot, table, end, word[2];
  byte held_slot = 255, slot, cursor;

  do
  :: tail == POSITIONS && cursor == tail -> break
  :: head != seen_head -> /* Refresh. */
#ifdef COUNT_BEFORE_HEAD
     seen_slots = slots_written;
     seen_head = head
#else
     seen_head = head;
     seen_slots = slots_written
#endif
  :: seen_head == tail + 1 && next_slot == seen_slots -> /* TakeLone. */
     word[0] = lone[0];
     word[1] = lone[1];
     d_step {
       if
       :: lone_end == seen_head -> assert(word[0] == seen_head && word[1] == seen_head); tail++
       :: else
       fi;
       word[0] = 0; word[1] = 0
     }
  :: seen_head > tail -> /* RunAt, and a part of the run. */
     end = seen_head;
     do
     :: next_slot == seen_slots -> break
     :: else ->
        if
        :: slot_position[next_slot % SLOTS] > tail ->
#ifndef RUN_PAST_HEAD
           if
           :: slot_position[next_slot % SLOTS] >= end
           :: else -> end = slot_position[next_slot % SLOTS]
           fi;
#else
           end = slot_position[next_slot % SLOTS];
#endif
           break
        :: else -> d_step { table = slot_table[next_slot % SLOTS]; next_slot++ }
        fi
     od;
     assert(end <= seen_head);
     do
     :: tail < end ->
        d_step { assert(table == GAP || DESCRIPTOR(table, tail) == tail + 1); tail++ };
        if
        :: break
        :: tail < end
        fi
     od;
     end = 0
  :: cursor < tail -> /* Looks up the oldest that it holds, as operator[] does, and releases it. */
     slot = held_slot;
     do
     :: (slot + 1) % 256 != next_slot && slot_position[(slot + 1) % 256 % SLOTS] <= cursor ->
        slot = (slot + 1) % 256
     :: else -> break
     od;
     assert(slot_position[slot % SLOTS] <= cursor &&
            (slot_table[slot % SLOTS] == GAP ||
             DESCRIPTOR(slot_table[slot % SLOTS], cursor) == cursor + 1));
     cursor++;
     do
     :: slot + 1 != next_slot && slot_position[(slot + 1) % SLOTS] <= cursor -> slot++
     :: else -> break
     od;
     atomic { held_slot = slot; slot = 0; released = cursor }
  od
}
