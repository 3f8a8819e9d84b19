// The tracker: a sequencer and a ledger, and nothing is kept of the packets.
#include "client/streams/abi.h"
#include "client/streams/sequence/ledger.h"
#include "client/streams/sequence/sequencer.h"

using namespace nicd::streams;

struct nicd_tracker final : Sequencer::Sink {
  explicit nicd_tracker(const Protocol& protocol) : decoder(protocol), shape(protocol) {}

  void Accept(const nicd_event& event, Place place, bool) override {
    ledger.Record(place, shape.End(place, event), event);
  }
  bool IsMissing(uint32_t, Place place) override { return ledger.holes().Find(place) != nullptr; }

  Decoder decoder;
  Shape shape;
  Ledger ledger{decoder.protocol(), shape};
  Sequencer sequencer{decoder.protocol()};
};

int nicd_tracker_create(const nicd_protocol* given, nicd_tracker** tracker, nicd_error* error) {
  if (tracker != nullptr) *tracker = nullptr;
  Protocol protocol;
  if (const int status = protocol.Read(given, error); status != NICD_OK) return status;
  return Create(tracker, error, protocol);
}

void nicd_tracker_destroy(nicd_tracker* tracker) { Destroy(tracker); }

int nicd_tracker_add(nicd_tracker* tracker, const nicd_entry* entries, size_t count) {
  if (tracker == nullptr || (entries == nullptr && count != 0)) return NICD_E_ARGUMENT;
  Tally& tally = tracker->ledger.tally();
  nicd_event event = {};
  for (size_t i = 0; i < count; i += nicd_packet_links(entries + i)) {
    if ((entries[i].flags & NICD_NOTICE) != 0) {
      tally.CountNotice(entries[i]);
      tracker->sequencer.NoteGap(0, entries[i]);
    } else if (tally.CountPacket(tracker->decoder.Decode(entries + i, event), event)) {
      tracker->shape.Learn(event);
      if (const int status = tracker->sequencer.Offer(event, *tracker); status < 0) return status;
    }
  }
  return NICD_OK;
}

int nicd_tracker_get_counts(nicd_tracker* tracker, nicd_stream_counts* counts) {
  if (tracker == nullptr) return NICD_E_ARGUMENT;
  const Sequencer& sequencer = tracker->sequencer;
  // The very first packet is no stray, though nothing has confirmed it yet.
  const uint64_t strays = sequencer.StraysOf(0) - (sequencer.awaits_start() ? 1 : 0);
  return WriteSized(tracker->ledger.tally().Counts(strays), counts);
}
