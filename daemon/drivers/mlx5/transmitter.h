// One sender's queue on a card. It can be reset, and rebuilt when the card returns.
#pragma once

#include <functional>
#include <memory>

#include "daemon/drivers/mlx5/card.h"
#include "daemon/drivers/mlx5/ring/send_ring.h"

namespace nicd::mlx5 {

class Mlx5Transmitter final : public Transmitter {
 public:
  Mlx5Transmitter(Sender& sender, int alarm_fd,
                  std::function<void(Mlx5Transmitter*)> on_destruction)
      : sender_(sender), alarm_fd_(alarm_fd), on_destruction_(std::move(on_destruction)) {}
  ~Mlx5Transmitter() override;

  absl::Status Build(Card& card);
  void Dismantle();

  // A card without a link would report packets as sent, so they wait instead.
  void SetLink(bool up);

  // Notes an error event, if `object` is this sender's.
  void OnObjectError(const void* object);

  // Resets or rebuilds what has failed. False if it should be tried again later.
  bool Repair(Card& card);

 private:
  absl::Status BuildObjects(Card& card);
  absl::Status Start(const Card& card);
  absl::Status Reset(const Card& card);

  Sender& sender_;
  const int alarm_fd_;
  const std::function<void(Mlx5Transmitter*)> on_destruction_;
  verbs::Mr mr_;
  verbs::Cq cq_;
  verbs::Qp qp_;
  std::unique_ptr<SendRing> ring_;  // Null while dismantled.
  bool needs_reset_ = false;
  bool needs_rebuild_ = false;
};

}  // namespace nicd::mlx5
