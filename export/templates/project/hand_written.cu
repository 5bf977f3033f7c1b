@includes@// In a namespace, since several kernels may come from one source.
namespace @name@_source {
@source@}
