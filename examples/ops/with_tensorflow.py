import norms_tensorflow
import tensorflow as tf

weight = tf.constant([1.0, 2, 3, 4])
layer = tf.function(lambda x: norms_tensorflow.rms_norm(x, weight, eps=0.0))
print(layer(tf.constant([[3.0, 3, -3, 3]])).numpy().tolist())
