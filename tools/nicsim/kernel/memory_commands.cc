// Protection domains and memory regions.
#include <infiniband/verbs.h>
#include <sys/stat.h>

#include <fstream>

#include "tools/nicsim/kernel/context.h"

namespace nicsim {
namespace {

// Faults the pages in, as pinning would. Fails if they are unmapped or lack the access.
bool Populate(uint64_t start, uint64_t size, bool writable) {
  void* pages = UserPointer<void>(start);
  const int advice = writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
  const bool kernel_knows_advice = madvise(pages, 0, advice) == 0;
  return (kernel_knows_advice ? madvise(pages, size, advice) : msync(pages, size, MS_ASYNC)) == 0;
}

// Before 6.2, ib_umem_get pins even a region that is only read for writing. It can force that on a
// private mapping, but not on a shared one.
bool SharedAndReadOnly(uint64_t first, uint64_t end) {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    char* rest = nullptr;
    const uint64_t from = std::strtoull(line.c_str(), &rest, 16);
    const uint64_t to = std::strtoull(rest + 1, &rest, 16);
    const std::string_view mode(rest + 1, 4);
    if (from < end && first < to && mode[1] != 'w' && mode[3] == 's') return true;
  }
  return false;
}

}  // namespace

int Context::AllocPd(const Call& call) {
  if (const int error = Admit(Object::kPd)) return error;
  auto pd = std::make_unique<Pd>(device());
  call.DriverReply(mlx5_ib_alloc_pd_resp{pd->number});
  call.Reply(ib_uverbs_alloc_pd_resp{Adopt(std::move(pd))});
  return 0;
}

int Context::CheckAccess(const char* call, uint32_t access, uint64_t start, uint64_t iova,
                         uint64_t size) {
  if ((access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) &&
      !(access & IBV_ACCESS_LOCAL_WRITE)) {
    return Refuse(EINVAL, call, "remote writing needs IBV_ACCESS_LOCAL_WRITE");
  }
  if (size == 0 || size > INT64_MAX || start > INT64_MAX - size) {
    return Refuse(EINVAL, call, "the range is empty or wraps around");
  }
  if ((start ^ iova) & (PageSize() - 1)) {
    return Refuse(EINVAL, call, "the iova has another offset in its page than the memory");
  }
  return Admit(Object::kMr);
}

int Context::RegMr(const Call& call) {
  constexpr char kCall[] = "ibv_reg_mr";
  const auto request = call.Core<ib_uverbs_reg_mr>();
  Pd* pd = Find<Pd>(request.pd_handle);
  if (pd == nullptr) return Refuse(EINVAL, kCall, "there is no such PD");
  if (const int error =
          CheckAccess(kCall, request.access_flags, request.start, request.hca_va, request.length)) {
    return error;
  }
  const uint64_t first = request.start & -PageSize();
  const uint64_t end = (request.start + request.length + PageSize() - 1) & -PageSize();
  const uint64_t locked = request.access_flags & IBV_ACCESS_ON_DEMAND ? 0 : end - first;
  if (device().locked_bytes + locked > device().permissions.memlock_limit) return ENOMEM;
  const bool writable = request.access_flags & IBV_ACCESS_LOCAL_WRITE;
  if (!Populate(first, locked, writable)) {
    return Refuse(EFAULT, kCall, "the memory is not mapped with that access");
  }
  if (!writable && locked > 0 && SharedAndReadOnly(first, end)) {
    return Refuse(EFAULT, kCall, "Linux before 6.2 cannot pin a read-only shared mapping");
  }

  const Region region{pd->number, request.hca_va, request.length,
                      Pages(UserPointer<uint8_t>(request.start)), request.access_flags};
  auto mr = std::make_unique<Mr>(device(), region, locked);
  mr->Use(*pd);
  const uint32_t key = mr->key;
  call.Reply(ib_uverbs_reg_mr_resp{.mr_handle = Adopt(std::move(mr)), .lkey = key, .rkey = key});
  return 0;
}

int Context::RegDmabufMr(const Call& call) {
  constexpr char kCall[] = "ibv_reg_dmabuf_mr";
  if (!Has(kDmabuf)) return EOPNOTSUPP;
  const auto offset = call.In<uint64_t>(UVERBS_ATTR_REG_DMABUF_MR_OFFSET);
  const auto length = call.In<uint64_t>(UVERBS_ATTR_REG_DMABUF_MR_LENGTH);
  const auto iova = call.In<uint64_t>(UVERBS_ATTR_REG_DMABUF_MR_IOVA);
  const auto fd = call.In<int32_t>(UVERBS_ATTR_REG_DMABUF_MR_FD);
  const auto access = call.In<uint32_t>(UVERBS_ATTR_REG_DMABUF_MR_ACCESS_FLAGS);
  Pd* pd = Find<Pd>(call.Handle(UVERBS_ATTR_REG_DMABUF_MR_PD_HANDLE));
  if (pd == nullptr) return Refuse(EINVAL, kCall, "there is no such PD");
  if (const int error = CheckAccess(kCall, access, offset, iova, length)) return error;

  // Only the kernel can tell a program whether a descriptor is a dma-buf: these are no violations.
  struct stat status;
  if (fstat(fd, &status) != 0) return EBADF;
  if (offset + length > static_cast<uint64_t>(status.st_size)) return EINVAL;
  const bool writable = access & IBV_ACCESS_LOCAL_WRITE;
  const uint64_t lead = offset & (PageSize() - 1);
  Mapping mapping =
      MapShared(fd, offset - lead, lead + length, PROT_READ | (writable ? PROT_WRITE : 0));
  if (!mapping) return EINVAL;

  auto mr = std::make_unique<Mr>(
      device(),
      Region{pd->number, iova, length, Pages(mapping.get() + lead), access, /*movable=*/true}, 0);
  mr->dmabuf = std::move(mapping);
  mr->Use(*pd);
  call.Out(UVERBS_ATTR_REG_DMABUF_MR_RESP_LKEY, mr->key);
  call.Out(UVERBS_ATTR_REG_DMABUF_MR_RESP_RKEY, mr->key);
  call.SetHandle(UVERBS_ATTR_REG_DMABUF_MR_HANDLE, Adopt(std::move(mr)));
  return 0;
}

}  // namespace nicsim
