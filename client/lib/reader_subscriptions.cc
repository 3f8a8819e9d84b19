// What a reader does for an on-demand flow: subscribing, again after a restart, and passing over
// the packets of others.
#include <cstring>

#include "client/lib/error.h"
#include "client/lib/reader.h"

namespace nicd::lib {
namespace {

// So many requests fit the socket, and their answers too.
constexpr size_t kRenewalWindow = 64;

// Calls `each` with a request for every match in the list, until one fails.
template <typename Each>
int ForEachMatch(shm::MessageType type, const char* matches, nicd_error* error, Each each) {
  for (const char* at = matches;; ++at) {
    const size_t length = strcspn(at, ",");
    shm::Subscribe request = {.type = type, .more = at[length] != '\0' ? 1U : 0U};
    if (length >= sizeof request.text)
      return Fail(error, NICD_E_ARGUMENT, "a match has up to %zu bytes; put commas between several",
                  sizeof request.text - 1);
    memcpy(request.text, at, length);
    if (const int status = each(request); status != NICD_OK || request.more == 0) return status;
    at += length;
  }
}

int StatusOfAnswer(const shm::Subscribed& answer, nicd_error* error) {
  if (answer.refusal == shm::Refusal::kNone) return NICD_OK;
  return Fail(error, StatusOf(answer.refusal), "%.*s", int{sizeof answer.message}, answer.message);
}

}  // namespace

int Reader::AskFor(const shm::Subscribe& request) {
  // An older daemon would take the message for nonsense, and detach us.
  if (attachment_->reply.on_demand == 0) {
    return Fail(&error_, NICD_E_ARGUMENT,
                "flow %s takes no subscriptions: it was not added with --on-demand, so its readers "
                "get all its packets",
                handshake_.flow());
  }
  if (state_ != State::kStreaming)
    return Fail(&error_, NICD_E_DOWN,
                "the reader of flow %s is not attached; receive until its RESET or END",
                handshake_.flow());
  const int status = connection_.Ask(request, DeadlineAfter(timeout_), &error_);
  return status != NICD_OK ? status : StatusOfAnswer(connection_.subscribed(), &error_);
}

int Reader::Subscribe(const char* matches) {
  const int status = ForEachMatch(
      shm::MessageType::kSubscribe, matches, &error_, [this](const shm::Subscribe& request) {
        if (!subscriptions_.Reserve()) return FailCall(&error_, "malloc");
        const int answer = AskFor(request);
        if (answer == NICD_OK) subscriptions_.Add(connection_.subscribed().selection, request);
        return answer;
      });
  const nicd_error failure = error_;
  bool answers = status != NICD_E_TIMEOUT;
  for (size_t i = subscriptions_.all().size(); i-- > 0;) {
    Subscriptions::Subscription& subscription = subscriptions_.all()[i];
    if (!std::exchange(subscription.tentative, false) || status == NICD_OK) continue;
    subscription.request.type = shm::MessageType::kUnsubscribe;
    answers = answers && AskFor(subscription.request) == NICD_OK;
    subscriptions_.Remove(shm::Selection(subscription.selection));
  }
  error_ = failure;
  return status;
}

int Reader::Unsubscribe(const char* matches) {
  return ForEachMatch(shm::MessageType::kUnsubscribe, matches, &error_,
                      [this](const shm::Subscribe& request) {
                        const int answer = AskFor(request);
                        if (answer == NICD_OK)
                          subscriptions_.Remove(connection_.subscribed().selection);
                        return answer;
                      });
}

// Between the handshake and the RESET, which so means that the subscriptions are live again.
int Reader::StepRenewal() {
  const std::span all = subscriptions_.all();
  if (!renewal_) {
    if (handshake_.reply().on_demand != attachment_->reply.on_demand) {
      return Fail(&error_, NICD_E_ARGUMENT, "flow %s is %s on demand; attach again",
                  handshake_.flow(), attachment_->reply.on_demand != 0 ? "no longer" : "now");
    }
    if (all.empty()) return NICD_OK;
    renewal_ = Renewal{.first_serial = connection_.BeginRequests()};
  }
  const bool open = connection_.Drain();
  if (const int status = StatusOfAnswer(connection_.subscribed(), &error_); status != NICD_OK)
    return status == NICD_E_DOWN ? status : error_.code = NICD_E_ARGUMENT;
  const size_t answered = connection_.subscribed().serial - renewal_->first_serial;
  if (answered == all.size()) return NICD_OK;
  if (!open) return Fail(&error_, NICD_E_DOWN, "nicd has let go of this reader");
  for (size_t& sent = renewal_->sent; sent < std::min(all.size(), answered + kRenewalWindow);
       ++sent) {
    all[sent].request.more = sent + 1 < all.size() ? 1 : 0;
    if (const int status = connection_.Send(all[sent].request, &error_); status != NICD_OK)
      return status;
  }
  return Handshake::kPending;
}

// The application never sees the others' packets, so they are released here.
size_t Reader::TakeSubscribed(QueueView& view, nicd_entry* entries, size_t capacity) {
  size_t kept = 0;
  // One ring's worth at most, however fast it refills.
  for (size_t looked = 0; kept == 0 && looked < view.ring().entries();) {
    const size_t count = view.Take(entries, capacity, tally_);
    if (count == 0) return 0;
    looked += count;
    for (size_t at = 0; at < count;) {
      const bool wanted =
          (entries[at].flags & NICD_NOTICE) != 0 || subscriptions_.Match(entries + at);
      for (const size_t end = at + nicd_packet_links(entries + at); at < end; ++at) {
        if (wanted) entries[kept++] = entries[at];
        if (!wanted) view.Toggle(entries[at].id);
      }
      tally_.totals.delivered -= wanted ? 0 : 1;
      tally_.totals.passed_over += wanted ? 0 : 1;
    }
    if (kept != count) view.Advance();
  }
  return kept != 0 ? kept : kNoneWanted;
}

}  // namespace nicd::lib
