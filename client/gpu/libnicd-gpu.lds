NICD_GPU_1 {
  global:
    nicd_gpu_*;
  local:
    *;
};
