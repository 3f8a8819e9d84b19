/* Protocol 2 of ring.h: spans that grow, gaps, the lone copy, and the reuse of slots and tables.
 *
 * Each shared word is loaded or stored in a step of its own, in the order that the code's release
 * stores and acquire loads keep. The reader asserts that whatever it reads for a position was
 * written for that position. spin_test.sh checks that it always is, and that each mutation that
 * BUILD names breaks it. It does not check those annotations themselves, nor chains or closing:
 * ring_test.cc does, under ThreadSanitizer too.
 */
#define POSITIONS 5
#define ENTRIES 4
#define SLOTS 3
#define TABLE 2 /* Descriptors in each of the two tables. */
#define GAP 255

/* In shared memory. A descriptor is its position plus 1, and a slot has its first one's index. */
byte head, slots_written, lone_end, lone[2];
byte slot_position[SLOTS], slot_first[SLOTS];
byte tables[2 * TABLE];
byte released;

active proctype Poller() {
  byte next, written, oldest, cursor, wanted, count;
  byte table, used, charge_end[2]; /* The block being filled, and where the reader is done with each. */
  byte follows = GAP;               /* The index that would extend the newest span. */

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
  :: d_step { /* A new block takes the other table, once the reader is no longer charged for it. */
#ifdef DROP_EARLY
       used > 0 && charge_end[1 - table] <= cursor + 1;
#else
       used > 0 && charge_end[1 - table] <= cursor;
#endif
       table = 1 - table;
       used = 0
     }
  :: next < POSITIONS && next - cursor < ENTRIES && written - oldest < SLOTS ->
     atomic {
       if
       :: wanted = GAP; count = 1
       :: used < TABLE -> wanted = table * TABLE + used; count = 1
       :: used == 0 && next + 2 <= POSITIONS && next + 2 - cursor <= ENTRIES ->
          wanted = table * TABLE; count = 2
       fi
     }
     if
     :: wanted != GAP -> d_step {
          tables[wanted] = next + 1;
          tables[wanted + count - 1] = next + count;
          used = used + count;
          charge_end[table] = next + count
        }
     :: else
     fi;
#ifdef HEAD_BEFORE_SLOT
     head = next + count;
#endif
     if
     :: wanted != follows || wanted == GAP ->
#ifdef COUNT_BEFORE_SLOT
        slots_written = written + 1;
#endif
        slot_position[written % SLOTS] = next;
        slot_first[written % SLOTS] = wanted;
        d_step { written++; slots_written = written }
     :: else
     fi;
     d_step { next = next + count; follows = (wanted == GAP -> GAP : wanted + count) }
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
  byte tail, seen_head, seen_slots, next_slot, first, start, end, word[2];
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
        :: else -> d_step {
             first = slot_first[next_slot % SLOTS];
             start = slot_position[next_slot % SLOTS];
             next_slot++
           }
        fi
     od;
     assert(end <= seen_head);
     do
     :: tail < end ->
        d_step { assert(first == GAP || tables[first + tail - start] == tail + 1); tail++ };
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
            (slot_first[slot % SLOTS] == GAP ||
             tables[slot_first[slot % SLOTS] + cursor - slot_position[slot % SLOTS]] == cursor + 1));
     cursor++;
     do
     :: slot + 1 != next_slot && slot_position[(slot + 1) % SLOTS] <= cursor -> slot++
     :: else -> break
     od;
     atomic { held_slot = slot; slot = 0; released = cursor }
  od
}
