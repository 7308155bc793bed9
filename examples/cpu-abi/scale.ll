; out[y][x] = factor * in[y][x], one element for each program.
define void @scale(ptr %in, ptr %out, float %factor,
                   i32 %x, i32 %y, i32 %z, i32 %grid_x, i32 %grid_y, i32 %grid_z) {
  %row = mul i32 %y, %grid_x
  %index = add i32 %row, %x
  %from = getelementptr float, ptr %in, i32 %index
  %to = getelementptr float, ptr %out, i32 %index
  %value = load float, ptr %from
  %scaled = fmul float %value, %factor
  store float %scaled, ptr %to
  ret void
}
