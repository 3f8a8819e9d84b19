// The C entry points for readers: they check arguments and hand over to Reader.
#include <nicd/nicd.h>

#include <algorithm>
#include <cstring>

#include "client/lib/error.h"
#include "client/lib/heap.h"
#include "client/lib/listing.h"
#include "client/lib/reader.h"

struct nicd_reader : nicd::lib::Reader {};

namespace {

using nicd::lib::Attachment;
using nicd::lib::Fail;
using nicd::lib::QueueView;
using State = nicd::lib::Reader::State;

// Programs have been built with these sizes: a struct that grows must still accept them.
template <typename Sized>
constexpr size_t kFirstSize = sizeof(Sized);
template <>
constexpr size_t kFirstSize<nicd_options> = offsetof(nicd_options, name);
template <>
constexpr size_t kFirstSize<nicd_info> = offsetof(nicd_info, resumed_queues);
template <>
constexpr size_t kFirstSize<nicd_totals> = offsetof(nicd_totals, passed_over);
static_assert(kFirstSize<nicd_options> == 40 && kFirstSize<nicd_region> == 32 &&
              kFirstSize<nicd_info> == 48 && kFirstSize<nicd_totals> == 288 &&
              kFirstSize<nicd_counters> == 96 && kFirstSize<nicd_dmabuf> == 32 &&
              sizeof(nicd_error) == 512 && sizeof(nicd_udp) == 32);

bool Usable(const nicd_reader* reader) {
  return reader != nullptr && reader->state() != State::kForked;
}

// For a call whose reader is not Usable, or else which was given a null pointer or an empty array.
[[gnu::cold]] int Refuse(nicd_reader* reader) {
  if (reader == nullptr) return NICD_E_ARGUMENT;
  if (reader->state() == State::kForked) return NICD_E_FORKED;
  return Fail(reader->error(), NICD_E_ARGUMENT, "a pointer is null or an array has no room");
}

int ReadOptions(const nicd_options* given, nicd_options* options, nicd_error* error) {
  *options = {};
  if (given == nullptr) return NICD_OK;
  constexpr uint32_t kLargest = 4096;
  if (given->size < kFirstSize<nicd_options> || given->size > kLargest) {
    return Fail(error, NICD_E_ARGUMENT, "set the options' size to sizeof(nicd_options)");
  }
  const size_t known = std::min<size_t>(given->size, sizeof *options);
  memcpy(options, given, known);
  const auto* bytes = reinterpret_cast<const unsigned char*>(given);
  if ((options->flags & ~uint32_t{NICD_ONE_QUEUE | NICD_NO_RECONNECT | NICD_RESUME}) != 0 ||
      std::any_of(bytes + known, bytes + given->size, [](auto byte) { return byte != 0; })) {
    return Fail(error, NICD_E_ARGUMENT, "an option is unknown to this libnicd; upgrade it");
  }
  return NICD_OK;
}

// Leaves in `size` how much was written, which tells a newer caller what this library knows.
template <typename Sized>
int WriteSized(nicd_reader* reader, Sized value, Sized* out) {
  if (out->size < kFirstSize<Sized>) {
    return Fail(reader->error(), NICD_E_ARGUMENT, "set the struct's size to its sizeof");
  }
  value.size = std::min<size_t>(out->size, sizeof value);
  memcpy(out, &value, value.size);
  return NICD_OK;
}

// Turns an index into the region table into a view and an index within it.
QueueView* FindRegion(nicd_reader* reader, uint32_t* index) {
  const uint32_t wanted = *index;
  for (QueueView& view : reader->attachment().views) {
    if (*index < view.regions().size()) return &view;
    *index -= view.regions().size();
  }
  Fail(reader->error(), NICD_E_ARGUMENT, "there is no region %u: the reader has %u", wanted,
       wanted - *index);
  return nullptr;
}

nicd_state PublicState(State state) {
  if (state == State::kEnded) return NICD_STATE_ENDED;
  return state == State::kStreaming || state == State::kDraining ? NICD_STATE_ATTACHED
                                                                 : NICD_STATE_RECONNECTING;
}

int Attach(const char* flow, const nicd_options* options, const nicd_dmabuf* dmabuf,
           nicd_reader** reader, nicd_error* error) {
  nicd_error ignored;
  if (error == nullptr) error = &ignored;
  if (reader == nullptr) return Fail(error, NICD_E_ARGUMENT, "nowhere to store the reader");
  *reader = nullptr;
  nicd_options checked;
  if (ReadOptions(options, &checked, error) != NICD_OK) return error->code;
  auto* fresh = nicd::lib::New<nicd_reader>();
  if (fresh == nullptr) return nicd::lib::FailCall(error, "malloc");
  const int status = fresh->Attach(flow, checked, dmabuf);
  *error = *fresh->error();
  if (status == NICD_OK) {
    *reader = fresh;
  } else {
    nicd_detach(fresh);
  }
  return status;
}

}  // namespace

int nicd_attach(const char* flow, const nicd_options* options, nicd_reader** reader,
                nicd_error* error) {
  return Attach(flow, options, nullptr, reader, error);
}

int nicd_attach_dmabuf(const char* flow, const nicd_options* options, const nicd_dmabuf* dmabuf,
                       nicd_reader** reader, nicd_error* error) {
  const nicd_dmabuf missing = {};  // Refused for its size.
  return Attach(flow, options, dmabuf == nullptr ? &missing : dmabuf, reader, error);
}

void nicd_detach(nicd_reader* reader) {
  if (reader != nullptr) nicd::lib::Delete(reader);
}

const char* nicd_last_error(const nicd_reader* reader) {
  if (reader == nullptr) return "the reader is null";
  if (!Usable(reader)) return "a reader does not survive fork(); attach again in the child";
  return reader->error()->message;
}

int nicd_subscribe(nicd_reader* reader, const char* matches) {
  return Usable(reader) && matches != nullptr ? reader->Subscribe(matches) : Refuse(reader);
}

int nicd_unsubscribe(nicd_reader* reader, const char* matches) {
  return Usable(reader) && matches != nullptr ? reader->Unsubscribe(matches) : Refuse(reader);
}

int nicd_list_flows(const nicd_options* options, nicd_flow** first, nicd_error* error) {
  nicd_error ignored;
  if (error == nullptr) error = &ignored;
  if (first == nullptr) return Fail(error, NICD_E_ARGUMENT, "nowhere to store the list");
  *first = nullptr;
  *error = {};
  nicd_options checked;
  if (ReadOptions(options, &checked, error) != NICD_OK) return error->code;
  return nicd::lib::ListFlows(checked, first, error);
}

void nicd_free_flows(nicd_flow* first) { free(first); }

int nicd_receive(nicd_reader* reader, nicd_entry* entries, size_t capacity) {
  if (!Usable(reader) || entries == nullptr || capacity == 0) return Refuse(reader);
  return reader->Receive(entries, capacity);
}

int nicd_receive_spin(nicd_reader* reader, nicd_entry* entries, size_t capacity,
                      int64_t timeout_ns) {
  if (!Usable(reader) || entries == nullptr || capacity == 0) return Refuse(reader);
  return reader->Spin(entries, capacity, timeout_ns);
}

int nicd_receive_wait(nicd_reader* reader, nicd_entry* entries, size_t capacity,
                      int64_t timeout_ns) {
  if (!Usable(reader) || entries == nullptr || capacity == 0) return Refuse(reader);
  return reader->Wait(entries, capacity, timeout_ns);
}

int nicd_fd(const nicd_reader* reader) {
  if (reader == nullptr) return NICD_E_ARGUMENT;
  return Usable(reader) ? reader->pollable() : NICD_E_FORKED;
}

int nicd_arm(nicd_reader* reader) { return Usable(reader) ? reader->Arm() : Refuse(reader); }

int nicd_skip(nicd_reader* reader, uint64_t* skipped) {
  if (!Usable(reader) || skipped == nullptr) return Refuse(reader);
  return reader->Skip(skipped);
}

int nicd_release_all(nicd_reader* reader) {
  if (!Usable(reader)) return Refuse(reader);
  reader->ReleaseAll();
  return NICD_OK;
}

int nicd_release(nicd_reader* reader, const nicd_entry* entries, size_t count) {
  if (!Usable(reader) || (entries == nullptr && count != 0)) return Refuse(reader);
  return reader->Release({entries, count});
}

int nicd_get_region(nicd_reader* reader, uint32_t index, nicd_region* region) {
  if (!Usable(reader) || region == nullptr) return Refuse(reader);
  QueueView* view = FindRegion(reader, &index);
  if (view == nullptr) return NICD_E_ARGUMENT;
  const QueueView::Region& found = view->regions()[index];
  const nicd_region value = {
      .queue = view->queue(),
      .region = static_cast<uint16_t>(index),
      .base = reinterpret_cast<const uint8_t*>(found.base),
      .bytes = found.bytes,
      .memory = found.memory,
  };
  return WriteSized(reader, value, region);
}

int nicd_set_region_base(nicd_reader* reader, uint32_t index, const void* base) {
  if (!Usable(reader)) return Refuse(reader);
  QueueView* view = FindRegion(reader, &index);
  if (view == nullptr) return NICD_E_ARGUMENT;
  QueueView::Region& region = view->regions()[index];
  if (region.memory != NICD_MEMORY_DEVICE) {
    return Fail(reader->error(), NICD_E_ARGUMENT, "only a device region's base can be set");
  }
  region.base = reinterpret_cast<uintptr_t>(base);
  return NICD_OK;
}

int nicd_entry_offset(nicd_reader* reader, const nicd_entry* entry, uint64_t* offset) {
  if (!Usable(reader) || entry == nullptr || offset == nullptr) return Refuse(reader);
  return reader->OffsetOf(*entry, offset);
}

int nicd_get_indexes(nicd_reader* reader, const nicd_entry* entries, size_t count,
                     uint64_t* indexes) {
  if (!Usable(reader) || (count != 0 && (entries == nullptr || indexes == nullptr)))
    return Refuse(reader);
  return reader->IndexesOf({entries, count}, indexes);
}

int nicd_pin_regions(nicd_reader* reader, nicd_pin** pin) {
  if (!Usable(reader) || pin == nullptr) return Refuse(reader);
  *pin = reinterpret_cast<nicd_pin*>(reader->attachment().Share().release());
  return NICD_OK;
}

void nicd_unpin_regions(nicd_pin* pin) {
  const Attachment::Reference last_use(reinterpret_cast<Attachment*>(pin));
}

int nicd_get_info(nicd_reader* reader, nicd_info* info) {
  if (!Usable(reader) || info == nullptr) return Refuse(reader);
  const Attachment& attachment = reader->attachment();
  const QueueView& first = attachment.views[0];
  nicd_info value = {
      .state = PublicState(reader->state()),
      .flow_id = attachment.reply.flow_id,
      .quota_bytes = first.quota_bytes(),
      .ring_entries = first.ring().entries(),
      .clock = static_cast<uint32_t>(first.ring().clock()),
      .queues = attachment.reply.lanes,
      .flow_queues = attachment.reply.flow_queues,
      .protocol_version = attachment.reply.version,
      .resumed_queues = attachment.reply.resumed,
      .epoch = attachment.reply.built_ns,
  };
  if (first.has(nicd::shm::QueueOffer::kVerifiedChecksums)) value.flags |= NICD_VERIFIES_CHECKSUMS;
  if (attachment.reply.on_demand != 0) value.flags |= NICD_ON_DEMAND;
  for (QueueView& view : attachment.views) value.regions += view.regions().size();
  return WriteSized(reader, value, info);
}

int nicd_get_totals(nicd_reader* reader, nicd_totals* totals) {
  if (!Usable(reader) || totals == nullptr) return Refuse(reader);
  return WriteSized(reader, reader->totals(), totals);
}

int nicd_get_counters(nicd_reader* reader, uint32_t queue, nicd_counters* counters) {
  if (!Usable(reader) || counters == nullptr) return Refuse(reader);
  nicd_counters value = {};
  if (const int status = reader->AddCounters(queue, value); status != NICD_OK) return status;
  return WriteSized(reader, value, counters);
}
