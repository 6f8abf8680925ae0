// The native method of Shapes: it works, and then calls back into Java.
#include <jni.h>

static __attribute__((noinline)) void native_work(void) {
    for (volatile long turn = 0; turn < 400000000; turn++) {
    }
}

JNIEXPORT void JNICALL Java_example_Shapes_down(JNIEnv *jni, jclass shapes) {
    native_work();
    (*jni)->CallStaticVoidMethod(jni, shapes, (*jni)->GetStaticMethodID(jni, shapes, "up", "()V"));
    (*jni)->ExceptionClear(jni);
}
