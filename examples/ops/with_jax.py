import jax
import jax.numpy as jnp
import norms_jax

weight = jnp.array([1.0, 2, 3, 4])
layer = jax.jit(lambda x: norms_jax.rms_norm(x, weight, eps=0.0))
print(layer(jnp.array([[3.0, 3, -3, 3]])).tolist())
