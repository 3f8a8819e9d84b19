#include "client/udp/model/binding.h"

#include <sys/stat.h>

#include "client/udp/wire/message.h"

namespace nicd::udp {
namespace {

using enum GroupChange::Kind;

enum class Form { kIpv4, kIpv6, kIpv4Source, kIpv4Filter, kGroup, kGroupSource, kGroupFilter };
struct Option {
  int level;  // -1 for both families.
  int name;
  Form form;
  GroupChange::Kind kind;
};
constexpr Option kOptions[] = {
    {IPPROTO_IP, IP_ADD_MEMBERSHIP, Form::kIpv4, kJoin},
    {IPPROTO_IP, IP_DROP_MEMBERSHIP, Form::kIpv4, kLeave},
    {IPPROTO_IP, IP_ADD_SOURCE_MEMBERSHIP, Form::kIpv4Source, kAddSource},
    {IPPROTO_IP, IP_DROP_SOURCE_MEMBERSHIP, Form::kIpv4Source, kDropSource},
    {IPPROTO_IP, IP_BLOCK_SOURCE, Form::kIpv4Source, kBlock},
    {IPPROTO_IP, IP_UNBLOCK_SOURCE, Form::kIpv4Source, kUnblock},
    {IPPROTO_IP, IP_MSFILTER, Form::kIpv4Filter, kExclude},
    {IPPROTO_IPV6, IPV6_JOIN_GROUP, Form::kIpv6, kJoin},
    {IPPROTO_IPV6, IPV6_LEAVE_GROUP, Form::kIpv6, kLeave},
    {-1, MCAST_JOIN_GROUP, Form::kGroup, kJoin},
    {-1, MCAST_LEAVE_GROUP, Form::kGroup, kLeave},
    {-1, MCAST_JOIN_SOURCE_GROUP, Form::kGroupSource, kAddSource},
    {-1, MCAST_LEAVE_SOURCE_GROUP, Form::kGroupSource, kDropSource},
    {-1, MCAST_BLOCK_SOURCE, Form::kGroupSource, kBlock},
    {-1, MCAST_UNBLOCK_SOURCE, Form::kGroupSource, kUnblock},
    {-1, MCAST_MSFILTER, Form::kGroupFilter, kExclude},
};

const Option* FindOption(int level, int name) {
  if (level != IPPROTO_IP && level != IPPROTO_IPV6) return nullptr;
  const Option* found = std::ranges::find_if(kOptions, [&](const Option& option) {
    return option.name == name && (option.level == level || option.level == -1);
  });
  return found != std::end(kOptions) ? found : nullptr;
}

// Zero where the value ends early.
template <typename Struct>
Struct As(std::span<const char> value) {
  Struct result = {};
  memcpy(&result, value.data(), std::min(value.size(), sizeof result));
  return result;
}

template <typename Source>
bool ReadFilter(uint32_t mode, size_t count, std::span<const char> value, size_t offset,
                GroupChange& change) {
  if (value.size() < offset + count * sizeof(Source)) return false;
  change.kind = mode == MCAST_INCLUDE ? kInclude : kExclude;
  for (size_t i = 0; i < count; ++i)
    change.sources.push_back(Address::Of(As<Source>(value.subspan(offset + i * sizeof(Source)))));
  return true;
}

Endpoint EndpointOf(const sockaddr_storage& name) {
  return {Address::Of(name), ntohs(reinterpret_cast<const sockaddr_in&>(name).sin_port)};
}

}  // namespace

bool GroupChange::IsOne(int level, int option) { return FindOption(level, option) != nullptr; }

std::optional<GroupChange> GroupChange::Of(int level, int name, std::span<const char> value,
                                           const Host& host) {
  const Option& option = *FindOption(level, name);
  if (value.data() == nullptr || value.size() < sizeof(ip_mreq)) return std::nullopt;
  GroupChange change = {option.kind};
  // An address that no device has is the program's mistake, and not an open choice.
  const auto index_with = [&](in_addr address) -> uint32_t {
    const uint32_t index = host.IndexWith(Address::Of(address));
    return index != 0 || address.s_addr == INADDR_ANY ? index : UINT32_MAX;
  };
  switch (option.form) {
    case Form::kIpv4: {
      const auto request =
          As<ip_mreqn>(value.size() < sizeof(ip_mreqn) ? value.first(sizeof(ip_mreq)) : value);
      change.group = Address::Of(request.imr_multiaddr);
      change.ifindex =
          request.imr_ifindex != 0 ? request.imr_ifindex : index_with(request.imr_address);
      return change;
    }
    case Form::kIpv6: {
      const auto request = As<ipv6_mreq>(value);
      return GroupChange{option.kind, Address::Of(&request.ipv6mr_multiaddr, /*ipv4=*/false),
                         request.ipv6mr_interface};
    }
    case Form::kIpv4Source: {
      const auto request = As<ip_mreq_source>(value);
      return GroupChange{option.kind,
                         Address::Of(request.imr_multiaddr),
                         index_with(request.imr_interface),
                         {Address::Of(request.imr_sourceaddr)}};
    }
    case Form::kIpv4Filter: {
      const auto request = As<ip_msfilter>(value);
      change.group = Address::Of(request.imsf_multiaddr);
      change.ifindex = index_with(request.imsf_interface);
      if (!ReadFilter<in_addr>(request.imsf_fmode, request.imsf_numsrc, value,
                               offsetof(ip_msfilter, imsf_slist), change))
        break;
      return change;
    }
    case Form::kGroup:
    case Form::kGroupSource: {
      const auto request = As<group_source_req>(value);
      return GroupChange{option.kind,
                         Address::Of(request.gsr_group),
                         request.gsr_interface,
                         {Address::Of(request.gsr_source)}};
    }
    case Form::kGroupFilter: {
      const auto request = As<group_filter>(value);
      change.group = Address::Of(request.gf_group);
      change.ifindex = request.gf_interface;
      if (!ReadFilter<sockaddr_storage>(request.gf_fmode, request.gf_numsrc, value,
                                        offsetof(group_filter, gf_slist), change))
        break;
      return change;
    }
  }
  return std::nullopt;
}

bool Binding::DependsOn(int level, int option) {
  if (level == SOL_SOCKET)
    return option == SO_REUSEADDR || option == SO_REUSEPORT || option == SO_BINDTODEVICE ||
           option == SO_BINDTOIFINDEX;
  return (level == IPPROTO_IP && option == IP_MULTICAST_ALL) ||
         (level == IPPROTO_IPV6 && option == IPV6_MULTICAST_ALL);
}

void Binding::Read(int fd) {
  sockaddr_storage name = {};
  socklen_t bytes = sizeof name;
  getsockname(fd, reinterpret_cast<sockaddr*>(&name), &bytes);
  local = EndpointOf(name);
  takes_ipv6 = name.ss_family == AF_INET6 && !local.address.is_ipv4();
  takes_ipv4 =
      !takes_ipv6 || (local.address.is_any() && OptionOf(fd, IPPROTO_IPV6, IPV6_V6ONLY) == 0);
  bytes = sizeof name;
  peer.reset();
  if (getpeername(fd, reinterpret_cast<sockaddr*>(&name), &bytes) == 0) peer = EndpointOf(name);
  shares_port =
      OptionOf(fd, SOL_SOCKET, SO_REUSEADDR) != 0 || OptionOf(fd, SOL_SOCKET, SO_REUSEPORT) != 0;
  needs_join = (takes_ipv6 ? OptionOf(fd, IPPROTO_IPV6, IPV6_MULTICAST_ALL)
                           : OptionOf(fd, IPPROTO_IP, IP_MULTICAST_ALL)) == 0;
  device = OptionOf(fd, SOL_SOCKET, SO_BINDTOIFINDEX);
  struct stat status = {};
  fstat(fd, &status);
  inode = status.st_ino;
}

// The kernel makes an open choice by its routes, so one side or the other may not name the device.
Binding::Groups::iterator Binding::Find(const GroupChange& change) {
  if (const auto exact = groups.find({change.group, change.ifindex}); exact != groups.end())
    return exact;
  if (change.kind == kJoin) return groups.end();
  const auto first = groups.lower_bound({change.group, 0});
  const bool agrees = first != groups.end() && first->first.first == change.group &&
                      (first->first.second == 0 || change.ifindex == 0);
  return agrees ? first : groups.end();
}

void Binding::Apply(const GroupChange& change, bool kernel_lacks) {
  auto found = Find(change);
  if (found == groups.end()) {
    if (change.kind != kJoin && change.kind != kAddSource) return;
    found =
        groups
            .try_emplace({change.group, change.ifindex}, SourceFilter{.kernel_lacks = kernel_lacks})
            .first;
  }
  SourceFilter& filter = found->second;
  if (change.kind == kLeave || change.kind == kInclude || change.kind == kExclude)
    filter.sources.clear();
  if (change.kind == kDropSource || change.kind == kUnblock) {
    filter.sources.erase(change.sources.front());
  } else if (change.kind != kJoin) {
    filter.includes = change.kind != kBlock && change.kind != kExclude;
    if (change.kind != kLeave) filter.sources.insert(change.sources.begin(), change.sources.end());
  }
  if (filter.includes && filter.sources.empty()) groups.erase(found);
}

bool Binding::MayGet(const Address& destination) const {
  return (destination.is_ipv4() ? takes_ipv4 : takes_ipv6) &&
         (local.address.is_any() || local.address == destination);
}

}  // namespace nicd::udp
