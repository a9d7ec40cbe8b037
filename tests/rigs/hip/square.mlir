// One dispatch, for IREE's `hip` driver.
func.func @square(%input: tensor<1024xf32>) -> tensor<1024xf32> {
  %result = arith.mulf %input, %input : tensor<1024xf32>
  return %result : tensor<1024xf32>
}
