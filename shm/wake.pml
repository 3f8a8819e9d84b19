/* The wake-up protocol of ring_reader.h and ring_writer.h, on processors that buffer their stores.
 *
 * A lost wake-up leaves the reader asleep with descriptors unread, which spin reports as an invalid
 * end state. spin_test.sh checks that there is none, and that each of NO_POLLER_FENCE,
 * NO_READER_FENCE and DRAIN_LATE produces one.
 */
#define DESCRIPTORS 3

byte head, wake; /* In memory. */
byte socket;     /* Wake-ups sent and not yet drained. */

chan poller_stores = [2] of { byte };
chan reader_stores = [2] of { byte };

/* Buffered stores reach memory in order, at any time. */
active proctype Memory() {
end:
  do
  :: poller_stores ? head
  :: reader_stores ? wake
  od
}

active proctype Poller() {
  byte published, answered, seen;
  bool owes_check; /* It checks at any later time, and once for any number of publications. */

end:
  do
  :: published < DESCRIPTORS ->
     published++;
     poller_stores ! published;
     owes_check = true
  :: owes_check ->
     owes_check = false;
#ifndef NO_POLLER_FENCE
     empty(poller_stores);
#endif
     seen = wake;
     if
     :: seen != answered ->
        answered = seen;
        if
        :: socket < 2 -> socket++
        :: else -> skip /* The socket is full, so send fails; but it is readable. */
        fi
     :: else -> skip
     fi
  od
}

active proctype Reader() {
  byte tail, asked;

  do
  :: tail == DESCRIPTORS -> break
  :: tail < DESCRIPTORS && head != tail -> tail++
  :: tail < DESCRIPTORS && head == tail ->
#ifndef DRAIN_LATE
     socket = 0;
#endif
     asked++;
     reader_stores ! asked;
#ifndef NO_READER_FENCE
     empty(reader_stores);
#endif
     if
     :: head != tail -> skip
     :: else ->
#ifdef DRAIN_LATE
        socket = 0;
#endif
        socket > 0 /* Asleep. */
     fi
  od
}
